import gzip

import pytest

from matching.errors import InputError
from matching.sources.ads import column_notes, read_ads
from matching.storage.files import LOCAL

FIELDS = ["id", "title", "description", "link", "image_link", "availability", "price", "size", "item_group_id"]
FIELDS += ["brand", "product_type", "google_product_category", "pause"]
POT = ["pot", '9" pot', "Cast iron", "https://s.example/p", "https://s.example/p.jpg"]
PRODUCTS = [
    [*POT, "in stock", "60.00 USD", "XL", "", "Acme", "Kitchen > Pots", "672", ""],
    ["apron-s", "Apron, S", "", "", "", "out_of_stock", "9.00 USD", "S", "apron", "", "", "", ""],
    ["apron-m", "Apron, M", "", "", "", "in_stock", "9.00 USD", "M", "apron", "", "", "", ""],
    ["apron-x", "Apron, XL", "", "", "", "in_stock", "9.00 USD", "XL", "apron", "", "", "", ""],
    ["gone", "Peel", "", "", "", "out_of_stock", "20.00 EUR", "", "", "", "", "", ""],
    ["soon", "Oven", "", "", "", "preorder", "900.00 USD", "", "", "", "", "", ""],
    ["held", "Tin", "", "", "", "in_stock", "5.00 USD", "", "", "", "", "", "ads"],
]
GOOGLE = 'xmlns:g="http://base.google.com/ns/1.0"'


def items(tag, own=""):
    def fields(row):
        return "".join(f"<g:{name}><![CDATA[{cell}]]></g:{name}>" for name, cell in zip(FIELDS, row, strict=True))

    shipping = "<!-- a note --><g:shipping><g:price>4 USD</g:price></g:shipping>"
    return "".join(f"<{tag}>{own}{shipping}{fields(row)}</{tag}>" for row in PRODUCTS)


FEEDS = {
    "table": "".join("\t".join(row) + "\n" for row in [FIELDS, *PRODUCTS]).encode(),
    "prefixed table": "".join("|".join(row) + "\n" for row in [["g:" + name for name in FIELDS], *PRODUCTS]).encode(),
    "RSS": gzip.compress(f"<rss {GOOGLE}><channel><title>Shop</title>{items('item')}</channel></rss>".encode()),
    "Atom": f'<feed xmlns="http://www.w3.org/2005/Atom" {GOOGLE}>{items("entry", "<id>x</id>")}</feed>'.encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "feed").write_bytes(content if isinstance(content, bytes) else content.encode())
        ads = read_ads(LOCAL, str(tmp_path / "feed"))
        return {ad["ad_id"]: ad for ad in ads.to_dicts()}, " ".join(column_notes(LOCAL, str(tmp_path / "feed")))

    return read


@pytest.mark.parametrize("form", FEEDS)
def test_a_merchant_feed_gives_one_ad_for_each_product(read, form):
    ads, notes = read(FEEDS[form])
    running = {ad_id: ad["active"] for ad_id, ad in ads.items()}
    assert running == {"pot": True, "apron-m": True, "gone": False, "soon": True, "held": False}
    expected = {
        "title": '9" pot',
        "description": "Cast iron",
        "url": "https://s.example/p",
        "image": "https://s.example/p.jpg",
        "advertiser": "Acme",
        "keywords": ["Kitchen", "Pots"],
        "bid": None,
        "size": [],
    }
    assert {name: ads["pot"][name] for name in expected} == expected
    assert "product feed" in notes


def test_a_feed_may_have_a_bid_of_its_own(read):
    assert read("id,title,availability,price,cpc\n1,Pot,in_stock,60 USD,0.4\n")[0]["1"]["bid"] == 0.4


def test_another_meaning_of_availability_makes_no_feed(read):
    ad = read("id,title,availability,price,size\n1,Pot,weekdays,2,300x250\n")[0]["1"]
    assert (ad["bid"], ad["size"]) == (2, ["300x250"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,title,availability\n1,Pot,in_stock\n2,Pan,ask us\n", "row 3, column 'availability': 'ask us'"),
        (FEEDS["Atom"][:-30], "truncated"),
        (f"<rss {GOOGLE}><channel/></rss>", "no items"),
    ],
)
def test_a_bad_feed_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


SHOPIFY_HEADERS = [
    "Handle,Title,Body (HTML),Vendor,Type,Tags,Published,Option1 Value,Variant Inventory Tracker,"
    "Variant Inventory Qty,Variant Inventory Policy,Variant Price,Image Src,Status",
    "URL handle,Title,Description,Vendor,Type,Tags,Published on online store,Option1 value,Inventory tracker,"
    "Inventory quantity,Continue selling when out of stock,Price,Product image URL,Status",
]
SHOPIFY_ROWS = """\
apron,Apron,<p>Washed <b>linen</b></p>,Acme,Workwear,"baking, gift",true,S,shopify,0,deny,9.00,https://c.example/1.jpg,active
apron,,,,,,,M,shopify,3,deny,9.00,,
peel,Peel,,Acme,,,true,Default Title,shopify,0,deny,20.00,,active
peel,,,,,,,,,,,,https://c.example/2.jpg,
oven,Oven,,Acme,,,true,Default Title,shopify,-1,continue,900.00,,active
class,Class,,Acme,,,true,Default Title,,0,deny,50.00,,active
tin,Tin,,Acme,,,true,Default Title,,,deny,5.00,,draft
gift,Gift,,Acme,,,true,Default Title,,,deny,5.00,,unlisted
cloth,Cloth,,Acme,,,false,Default Title,,,deny,5.00,,active
"""


@pytest.mark.parametrize("header", SHOPIFY_HEADERS)
def test_shopifys_products_run_while_a_variant_can_be_bought(read, header):
    ads, notes = read(f"{header}\n{SHOPIFY_ROWS}")
    assert [ad_id for ad_id, ad in ads.items() if ad["active"]] == ["apron", "class", "oven"]
    assert len(ads) == 7
    expected = {
        "description": "Washed linen",
        "advertiser": "Acme",
        "keywords": ["baking", "gift", "Workwear"],
        "image": "https://c.example/1.jpg",
        "url": None,
        "bid": None,
    }
    assert {name: ads["apron"][name] for name in expected} == expected
    assert "`shop`" in notes


def test_the_shops_address_gives_shopifys_products_their_links(read):
    ads, notes = read("Handle,Title,Vendor,shop\napron,Apron,Acme,acme.example/\npeel,Peel,Acme,\n")
    assert ads["peel"]["url"] == "https://acme.example/products/peel"
    assert "`shop`" not in notes
