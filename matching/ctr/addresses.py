"""Patterns for the addresses that neither a model nor a bandit state may keep."""

from matching.urls import EMAIL

_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_GROUP = r"[0-9a-fA-F]{1,4}"
# Polars and `re` both run these. With no leading repeat, a search is linear in either.
EMAIL_ADDRESS = r"[\w.+-]" + EMAIL.removeprefix(r"[\w.+-]+")
IP_ADDRESS = (
    rf"(?:^|[^0-9.]){_OCTET}(?:\.{_OCTET}){{3}}(?:$|[^0-9])"
    rf"|\b[23fF][0-9a-fA-F]{{3}}(?:(?::{_GROUP}){{7}}|(?::{_GROUP}){{0,6}}::)"
)
