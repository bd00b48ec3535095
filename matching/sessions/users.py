"""Who a page view belongs to, and the ids that stand for people in the output."""

import hashlib
import secrets
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np
import polars as pl
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from matching.errors import InputError
from matching.kernels.hashing import combine_hashes, hash_text, reseeded
from matching.logs import values
from matching.logs.batches import Decoder, Lines
from matching.logs.requests import LogReader
from matching.storage.files import FileSystem

SHORTEST_KEY = 16
_IPV6 = 1 << 16


def identity_decoders(reader: LogReader, cookie: str | None) -> dict[str, Decoder]:
    """Each gives a `hash`, 0 for no value. Those of addresses also give the `network`."""
    decoders: dict[str, Decoder] = {
        "client": partial(_addresses, values.decode_client),
        "user": partial(_logins, reader.shared_logins),
    }
    if reader.forwarded:
        decoders["forwarded"] = partial(_addresses, values.decode_forwarded)
    if cookie:
        decoders["cookie"] = partial(_hashed, partial(values.decode_cookie, name=cookie), 2)
    return decoders


def _logins(shared: tuple[str, ...], texts: pl.Series) -> pl.DataFrame:
    logins = _hashed(values.decode_user, 1, texts)
    return logins.with_columns(pl.col("hash") * ~pl.col("text").is_in(shared).fill_null(False)) if shared else logins


def _hashed(decode: Decoder, kind: int, texts: pl.Series) -> pl.DataFrame:
    frame = decode(texts)
    return frame.with_columns(hash=reseeded(hash_text(frame["text"]), kind) * frame["text"].is_not_null().to_numpy())


def _addresses(decode: Decoder, texts: pl.Series) -> pl.DataFrame:
    text = pl.col("text")
    frame = decode(texts).select(text.str.strip_prefix("::ffff:"))
    octets = text.str.splitn(".", 3)
    first, second = (octets.struct[place].cast(pl.UInt8, strict=False) for place in (0, 1))
    network = first.cast(pl.Int32) * 256 + second
    if frame["text"].str.contains(":", literal=True).any():
        first_group = text.str.extract("^([0-9A-Fa-f]{1,4}):").str.to_integer(base=16, dtype=pl.Int32)
        network = network.fill_null(first_group + _IPV6)
        rows = frame["text"].str.contains(":", literal=True).arg_true()
        frame = frame["text"].scatter(rows, _subnets(frame["text"].gather(rows))).to_frame()
    return _hashed(pl.Series.to_frame, 0, frame["text"]).with_columns(network=network.fill_null(-1))


def _subnets(addresses: pl.Series) -> pl.Series:
    """The first half of each IPv6 address. A device changes the other half daily, as RFC 8981 advises."""
    text = pl.col("text").str.to_lowercase()
    left_out = pl.lit(":0" * 8).str.head((8 - text.str.count_matches("[^:]+").cast(pl.Int32)).clip(0) * 2)
    halves = text.str.splitn("::", 2).struct
    # Only a global or site-local address has a subnet. Others, such as those of NAT64, end in the visitor's own.
    subnet = (halves[0] + left_out + ":" + halves[1].fill_null("")).str.extract(r"^[23f]\w{3}(?::\w+){3}", 0)
    return addresses.to_frame("text").select(subnet.str.replace_all(r":0+(\w)", ":$1").fill_null(text)).to_series()


def network_name(network: int) -> str:
    """The first two octets, as `192.0` or `2001:`. A host name has the network -1."""
    if network >= _IPV6:
        return f"{network - _IPV6:x}:"
    return f"{network >> 8}.{network & 255}" if network >= 0 else ""


def addresses(lines: Lines, part: str = "hash") -> np.ndarray:
    """The forwarded address where a line has one, else the client's."""
    own = lines["client"].array(part)
    if "forwarded" not in lines.all:
        return own
    return np.where(lines["forwarded"].array("hash"), lines["forwarded"].array(part), own)


def identify(lines: Lines) -> np.ndarray:
    """A hash of each line's user: the login, else the named cookie, else the address with the agent."""
    user = combine_hashes(addresses(lines), lines["agent"].array("hash"))
    for name in ("cookie", "user"):
        if name in lines.all and lines.all[name].values["hash"].max():
            named = lines[name].array("hash")
            user = np.where(named, named, user)
    return user


@dataclass(frozen=True)
class SecretKey:
    """Turns hashes, which anybody could work out from an address, into ids that nobody can without the key."""

    secret: bytes = field(repr=False)

    @classmethod
    def load(cls, files: FileSystem, path: str | None) -> Self:
        if path is None:
            return cls(secrets.token_bytes(32))
        with files.open(path) as content:
            text = content.read(1 << 16).strip()
        if len(text) < SHORTEST_KEY:
            raise InputError(
                f"{path}: a key under {SHORTEST_KEY} characters can be guessed. Make one with `openssl rand -hex 32`."
            )
        return cls(hashlib.sha256(text).digest())

    def ids(self, hashes: np.ndarray, within: np.ndarray | None = None) -> np.ndarray:
        """63 bits of the AES block of each hash and its `within`: a keyed hash that takes a whole column at once."""
        blocks = np.zeros((len(hashes), 2), "<u8")
        blocks[:, 0], blocks[:, 1] = hashes, 0 if within is None else within
        encrypted = Cipher(algorithms.AES(self.secret), modes.ECB()).encryptor().update(blocks.tobytes())
        return (np.frombuffer(encrypted, "<u8")[::2] >> np.uint64(1)).view(np.int64)

    def shuffled(self, hashes: np.ndarray) -> np.ndarray:
        """Other hashes, to sort by. In the order of the plain ones, a row's place in a file would tell whose it is."""
        return reseeded(hashes, int.from_bytes(hashlib.sha256(b"order" + self.secret).digest()[:8]))

    @property
    def fingerprint(self) -> str:
        """Tells whether two runs share a key, and nothing of the key."""
        return hashlib.sha256(b"fingerprint" + self.secret).hexdigest()[:16]
