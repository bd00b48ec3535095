"""What a sample of the logs shows before they are read: whose the addresses are, and whether fields are in place."""

from dataclasses import replace

import numpy as np
import polars as pl

from matching.errors import InputError
from matching.logs import values
from matching.logs.batches import Batch, Decoder, read_batches
from matching.logs.files import LogFiles, Piece, Range
from matching.logs.guessing import format_advice
from matching.logs.layouts import grammar_for
from matching.logs.requests import LogReader
from matching.logs.scanner import Outcome
from matching.logs.settings import LogSettings
from matching.logs.window import OverlapSearch
from matching.storage.files import FileSystem

STRETCH, MOST_STRETCHES = 1 << 17, 24
"""The sample is so many stretches of so many bytes."""
FORWARDED_VISITORS = 5
"""Fewer forwarded addresses may be the site's own servers."""
SHARED_LOGIN_ADDRESSES = 40
_TELLING_LINES = 20
_IP = r"^(\d+\.\d+\.\d+\.\d+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*)$"
# The larger of the ranges at cloudflare.com/ips.
_CLOUDFLARE = r"^(172\.(6[4-9]|7[01])|162\.15[89]|104\.(1[6-9]|2[0-7])|108\.162|141\.101)\.|^2400:cb00:"
FORWARDED_NOTE = (
    "The log's addresses are a proxy's, so visitors are known by their forwarded address. "
    "To turn that off, add --forwarded-for none."
)
CDN_NOTE = (
    "The log's addresses are Cloudflare's, so one visitor counts as several users and sessions. "
    "Add the header CF-Connecting-IP to the log, in quotes at the end of each line."
)
_DOMAIN = r"^[a-z0-9.-]+\.(com|org|net|edu|gov|info|[a-z]{2})$"
_TEXTS = ("client", "peer", "host", "user", "referrer", "agent", "trailer")
_DECODERS: dict[str, Decoder] = dict.fromkeys(("target", "forwarded", *_TEXTS), values.decode_text)


def reader_for(
    files: FileSystem, logs: LogFiles, settings: LogSettings, timezone: str | None, cookie: str | None = None
) -> LogReader:
    """The reader that suits these logs. Fails where their lines fit a known format only by chance."""
    reader = LogReader(files, settings, grammar_for(settings, cookie), timezone)
    if not (ranges := _stretches(logs)):
        return reader
    piece, overlaps = Piece(0, tuple(ranges)), OverlapSearch(files, ())
    lines = pl.concat(map(_texts, read_batches(files, piece, settings, reader.grammar, _DECODERS, overlaps)))
    if not reader.grammar.is_own:
        _check_places(files, lines)
        if _is_visitor_first(files, lines):
            return replace(reader, grammar=grammar_for(settings, cookie, visitor_first=True))
    found_forwarded = settings.forwarded_for is None and _shows_visitors(lines)
    address = pl.coalesce("forwarded_address", "client") if found_forwarded or reader.forwarded else pl.col("client")
    logins = lines.drop_nulls("user").group_by("user").agg(addresses=address.n_unique())
    shared = logins.filter(pl.col("addresses") >= SHARED_LOGIN_ADDRESSES)["user"].sort()
    notes = {FORWARDED_NOTE} if found_forwarded else set()
    if (lines.select(address.str.contains(_CLOUDFLARE).mean()).item() or 0) > 0.8:
        notes.add(CDN_NOTE)
    return replace(reader, found_forwarded=found_forwarded, shared_logins=tuple(shared), notes=frozenset(notes))


def _stretches(logs: LogFiles) -> list[Range]:
    """The starts of files, evenly chosen, and more of each where there are few and they can be read anywhere."""
    files = [file for file in logs.files if file.first_lines]
    files = files[:: -(-len(files) // MOST_STRETCHES) or 1]
    ranges = []
    for file in files:
        count = 1 if file.archived or file.has_directives else min(MOST_STRETCHES // len(files), 4)
        for place in np.unique(np.linspace(0, max(file.size // STRETCH - 1, 0), count, dtype=int)).tolist():
            ranges.append(file.range(place * STRETCH, (place + 1) * STRETCH))
    return ranges


def _texts(batch: Batch) -> pl.DataFrame:
    requests = np.flatnonzero(batch.outcome == Outcome.REQUEST.value)
    lines = batch.pick(requests)
    forwarded = lines["forwarded"].series("text")
    return pl.DataFrame(
        {
            "file": batch.files(requests),
            "offset": batch.offset[requests],
            "status": batch.status[requests],
            "forwarded": forwarded,
            "forwarded_address": values.decode_forwarded(forwarded).to_series(),
            **{name: lines[name].series("text") for name in _TEXTS},
        }
    )


def _check_places(files: FileSystem, lines: pl.DataFrame) -> None:
    """In each file, by most of the lines that can tell, so that no visitor's request can fail a run."""

    def is_browser(column: str) -> pl.Expr:
        return pl.col(column).str.contains("Mozilla/", literal=True).fill_null(False)

    user = pl.col("user")
    names_program = pl.col("referrer").str.contains(r"^[A-Za-z][\w-]*/\d").fill_null(False)
    misplaced = (names_program | is_browser("trailer")) & ~is_browser("agent")
    referrer_host = pl.col("referrer").str.extract("^https?://([^/:]+)")
    is_site = user.str.starts_with("www.") | user.is_in(referrer_host.implode())
    is_site |= user.str.contains(_DOMAIN) & (user.n_unique() == 1) & (pl.col("client").n_unique() >= 3)
    faults = {
        "a browser's name stands outside the field of the agent": (
            (misplaced.sum() > is_browser("agent").sum()) & (2 * misplaced.sum() > (pl.col("status") < 400).sum())
        ),
        "the site's name stands in the place of the login": 2 * is_site.sum() > pl.len(),
        "the place of the login holds something else, which differs on every line": (
            (user.n_unique() == pl.len()) & (pl.len() >= _TELLING_LINES) & (pl.col("client").n_unique() < pl.len() / 2)
        ),
    }
    found = lines.group_by("file").agg(pl.min("offset"), **faults).sort("file")
    for fault in faults:
        for path, offset in found.filter(fault).select("file", "offset").rows():
            raise InputError(
                f"{path}: its lines look like a known format, but {fault}. {format_advice(files, path, offset)}"
            )


def _is_visitor_first(files: FileSystem, lines: pl.DataFrame) -> bool:
    """Of a line that starts with two addresses, the first may be the server's, a proxy's or the visitor's."""
    pairs = lines.filter(pl.col("host").str.contains(_IP), pl.col("peer").is_null())
    if pairs.is_empty() or lines["host"].str.contains("[g-zG-Z]").any():
        return False
    if pairs["client"].str.contains(",").any() or lines["peer"].is_not_null().any():
        return not pairs["client"].str.contains(",").any()  # only what is forwarded can be a list
    firsts, seconds = pairs["host"].n_unique(), pairs["client"].n_unique()
    if (firsts == 1) != (seconds == 1) or max(firsts, seconds) >= 4 * min(firsts, seconds):
        return firsts > seconds
    if 2 * pairs.height <= lines.height or (pairs["host"] == pairs["client"]).all():
        return False
    path, offset = pairs.select("file", "offset").row(0)
    raise InputError(
        f"{path}: its lines start with two addresses, and either may be the visitor's, $remote_addr. "
        + format_advice(files, path, offset)
    )


def _shows_visitors(lines: pl.DataFrame) -> bool:
    """Whether the forwarded addresses are the visitors', and not servers' or a few clients' own claims."""
    if lines["forwarded_address"].is_null().all():
        return False
    forwarded, stretch = pl.col("forwarded_address"), ("file", pl.col("offset") // STRETCH)
    visitors = lines.filter(pl.col("status") < 400).with_columns(visitor=pl.coalesce(forwarded, "client"))
    visitors = visitors.with_columns(is_forwarded=(forwarded != pl.col("client")).fill_null(False))
    is_new = pl.struct("visitor", "agent").is_first_distinct()
    proxied = visitors.filter("is_forwarded", pl.col("is_forwarded").filter(is_new).mean().over(stretch) >= 0.5)
    ports = proxied["forwarded"].str.extract(r'^[^"]*"?[\d.]+:(\d+)').drop_nulls()
    is_upstream = 2 * len(ports) > proxied.height and ports.n_unique() <= 2
    if proxied["forwarded_address"].n_unique() < FORWARDED_VISITORS or is_upstream:
        return False
    # A proxy's address is seen with many browsers, and scatters one browser over many addresses.
    (users, browsers), (client_users, client_browsers) = (_users(proxied, name) for name in ("visitor", "client"))
    return browsers <= client_browsers or (users <= client_users and browsers <= 2 * client_browsers)


def _users(lines: pl.DataFrame, address: str) -> tuple[int, float]:
    """The number of users by this address, and their mean for each address."""
    users = lines.n_unique([address, "agent"])
    return users, users / lines[address].n_unique()
