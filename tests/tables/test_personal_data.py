"""CTR models and bandit states go through the same filter."""

import numpy as np
import polars as pl
import pytest

from matching.bandits.features import typed_features
from matching.ctr.features import encode, find_fields
from matching.ctr.sampling import Table
from matching.tables.personal_data import holds_contact_detail

NUMBERS = np.arange(200) % 20
CODES = [f"k{number}x" for number in NUMBERS]
WORDS = [f"reader-{'abcdefghijklmnopqrst'[number]}" for number in NUMBERS]


def kept_by(name, values, categorical=()):
    table = Table(pl.DataFrame({name: values}))
    keeps = {
        "model": find_fields(table, categorical, None),
        "state": typed_features([table.cells(name)], {}, categorical),
    }
    return {keeper for keeper, kept in keeps.items() if len(kept)}


@pytest.mark.parametrize(
    "name",
    """last_name Surname firstName LNAME name phone_number Phone phone2 mobilePhone msisdn user_email UserEMail clientIP
    IPAddress ipv4 X-Forwarded-For USER_LOGIN userName remote_user street billing_address date_of_birth DOB ssn
    card_number""".split(),
)
def test_a_column_that_names_a_person_is_kept_nowhere(name):
    assert not kept_by(name, CODES)
    assert not kept_by(name, 4915112345000 + 7 * NUMBERS)
    assert not kept_by(name, CODES, categorical=[name])


@pytest.mark.parametrize("name", ["user", "hashed user id", "visitorId", "cookie", "device_id", "User-Agent"])
def test_a_pseudonym_is_kept_only_as_a_models_hash_and_not_if_it_is_a_login(name):
    assert kept_by(name, CODES) == {"model"}
    assert not kept_by(name, WORDS)


@pytest.mark.parametrize(
    "name",
    """user_age user_feature_0 zip shipping is_phone time_of_day device contact ad_name ip_country email_opt_in
    num_logins birth_year""".split(),
)
def test_a_column_that_only_describes_a_visitor_is_a_feature(name):
    assert kept_by(name, WORDS) == {"model", "state"}


@pytest.mark.parametrize(
    "spelling",
    ["r{}@example.com", "from 192.0.2.{}", "2001:db8::{}", "+49 30 555001{}", "(212) 555-01{}", "212-555-01{}"],
)
def test_contact_details_are_kept_nowhere_whatever_their_column_is_called(spelling):
    assert not kept_by("note", [spelling.format(10 + number) for number in NUMBERS])


def test_versions_times_and_amounts_are_no_contact_details():
    texts = ["Mozilla/5.0 Chrome/120.0.0.0 Safari/537.36", "10:30:15", "2026-03-01", "+1500", "+48.123456789"]
    assert not holds_contact_detail(pl.Series(texts)).any()


def test_an_address_among_numbers_is_an_empty_cell_and_no_stray_word_of_the_model():
    table = Table(pl.DataFrame({"age": [*map(str, 20 + NUMBERS), "ann@example.com"]}))
    [field] = find_fields(table, (), None)
    assert field.placeholders == ()
    assert np.isnan(encode(table, (field,)).numbers[-1, 0])
