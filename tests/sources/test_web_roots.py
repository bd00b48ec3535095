import pytest

from matching.errors import InputError
from tests.sources.sites import access_in, document, save

PAGE = document("<p>Golf</p>")
SITE = {"golf.html": PAGE, "clients/deep/a.html": PAGE}
LOGIN = "AuthType Basic\nAuthUserFile /etc/passwords\nRequire valid-user\n"
WORDPRESS = f"<IfModule mod_rewrite.c>\nRewriteEngine On\n</IfModule>\n<Files wp-login.php>\n{LOGIN}</Files>\n"
DENY_ANONYMOUS = '<system.web><authorization><deny users="?"/><allow users="*"/></authorization></system.web>'
ONLY_STAFF = (
    '<system.webServer><security><authorization><remove users="*"/><add accessType="Allow" roles="staff"/>'
    "</authorization></security></system.webServer>"
)
RULES = {
    "restricted": [
        {"clients/.htaccess": LOGIN},
        {"clients/.htaccess": "\ufeff<IfModule mod_auth.c>\r\n  require  GROUP staff\r\n</IfModule>"},
        {"clients/.htaccess": "Order deny,allow\nDeny from all\nAllow from 10.0.0.0/8"},
        {"clients/.htaccess": f"<Limit GET POST>\n{LOGIN}</Limit>"},
        {"clients/.htaccess": "<RequireAll>\nRequire all granted\nRequire valid-user\n</RequireAll>"},
        {"clients/.htaccess": LOGIN, "clients/deep/.htaccess": "Options -Indexes\nAllow from all"},
        {".htaccess": f'<FilesMatch "^a\\.html$">\n{LOGIN}</FilesMatch>'},
        {".htaccess": f'<If "%{{REQUEST_URI}} =~ m#^/clients#">\n{LOGIN}</If>'},
        {"clients/.htpasswd": "ann:x"},
        {"clients/web.config": f"<configuration>{DENY_ANONYMOUS}</configuration>"},
        {"Web.config": f'<configuration><location path="Clients">{ONLY_STAFF}</location></configuration>'},
        {"_headers": "/*\n  X-Frame-Options: DENY\n/clients/*\n  Basic-Auth: ann:x"},
        {"_redirects": "/old /golf 301\n/clients/* 200! Role=staff"},
        {"staticwebapp.config.json": '{"routes": [{"route": "/clients/*", "allowedRoles": ["staff"]}]}'},
    ],
    "noindex": [
        {"clients/deep/a.html": document("<p>Golf</p>", '<meta name="ROBOTS" content="NoIndex, nofollow">')},
        {"clients/.htaccess": 'Header set X-Robots-Tag "noindex, nofollow"'},
        {"_headers": "/clients/*\n  X-Robots-Tag: noindex"},
        {"robots.txt": "User-agent: *\nDisallow: /clients/"},
    ],
    "public": [
        {".htaccess": WORDPRESS, ".htpasswd": "ann:x"},
        {".htaccess": "Order allow,deny\nAllow from all\nDeny from 192.0.2.1\n# Require valid-user"},
        {".htaccess": "<RequireAll>\nRequire all granted\nRequire not ip 192.0.2.1\n</RequireAll>"},
        {".htaccess": "<LimitExcept GET POST>\nDeny from all\n</LimitExcept>"},
        {"clients/.htaccess": LOGIN, "clients/deep/.htaccess": "Require all granted"},
        {"clients/.htaccess": LOGIN, "clients/deep/.htaccess": "Satisfy any\nAllow from all"},
        {"robots.txt": "User-agent: *\nDisallow: /"},
        {"clients/deep/a.html": document("<p>Golf</p>", '<meta name="robots" content="max-image-preview:none">')},
    ],
}


@pytest.mark.parametrize(("access", "rules"), [(access, rules) for access in RULES for rules in RULES[access]])
def test_a_web_roots_settings_say_who_may_see_a_page(tmp_path, access, rules):
    assert access_in(save(tmp_path, SITE | rules)) == {"/golf.html": "public", "/clients/deep/a.html": access}


def test_a_glob_or_a_list_of_files_does_not_get_past_a_password(tmp_path):
    save(tmp_path, SITE | {"clients/.htaccess": LOGIN})
    expected = {"/golf.html": "public", "/clients/deep/a.html": "restricted"}
    assert access_in(tmp_path / "**" / "*.html") == access_in(*(tmp_path / name for name in SITE)) == expected


@pytest.mark.parametrize(
    ("rules", "message"),
    [({".htaccess": LOGIN}, "every page behind a password"), ({"web.config": "<a>"}, r"web\.config: cannot tell")],
)
def test_a_site_that_is_closed_or_whose_rules_are_broken_is_refused(tmp_path, rules, message):
    with pytest.raises(InputError, match=message):
        access_in(save(tmp_path, SITE | rules))
