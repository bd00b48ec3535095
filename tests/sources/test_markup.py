import pytest

from matching.errors import InputError
from matching.sources.markup import MAX_ATTRIBUTES, strip_markup


def attributes(count, value='=">"'):
    return " ".join(f"a{number}{value}" for number in range(count))


@pytest.mark.parametrize("value", ["", "=1", '=">"', " = '>'"])
def test_a_tag_has_a_limit_of_attributes(value):
    assert strip_markup(f"<p {attributes(MAX_ATTRIBUTES, value)} />Golf</p>", "page") == "Golf"
    with pytest.raises(InputError, match="page: a tag is over the limit of 2,000 attributes"):
        strip_markup(f"<p {attributes(MAX_ATTRIBUTES + 1, value)}>Golf</p>", "page")


@pytest.mark.parametrize("around", ["<script>if (a<b {})</script>", "<!-- <p {} -->", "<i title='<p {}'></i>"])
def test_what_only_looks_like_a_tag_has_none(around):
    assert strip_markup(f"<p>1 < 2</p>{around.format(attributes(5000, ''))}<p class", "page") == "1 < 2"
