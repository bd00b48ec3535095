"""What other programs do to a log on its way from the server. Each such file is refused, with the way to undo it."""

import re

from matching.errors import InputError

_COMBINED = rb"\S+ \S+ \S+ \[\d"
_ADDRESS = rb"(?:\d{1,3}(?:\.\d{1,3}){3} |[0-9a-f]*:[0-9a-f]*:)"
_TIME_STAMP = rb"\d{4}-\d\d-\d\dT\S+"
# Read as they are, the first three would put something else in the place of the address, the host or the path.
_WRAPPERS = {
    rb".*\x1b\[[0-9;]*m": "hold colour codes. Save them again with `--no-color` (Docker) or `--color=never` (grep)",
    rb"(?:[^\s:]*[./_][^\s:]*:(?=%s|[\w.-]*[a-z]|\d+:|\{)|\d+:(?=\d+\.))(?:(?:\S+ )?%s|\S*\{\")"
    % (_ADDRESS, _COMBINED): "start with a file's name or a line's number, as grep writes. Run `grep -h`, without -n",
    rb"(?:\S+ +\| )?%s (?:std(?:out|err) [FP] )?(?:%s|\{\")" % (_TIME_STAMP, _COMBINED): (
        "start with a container's time stamp. Save them with `docker logs` or `kubectl logs`, without --timestamps"
    ),
    rb"\[pod/": "start with a pod's name. Save them with `kubectl logs`, without --prefix",
    rb'\{"log":"': "are wrapped in Docker's JSON. Unwrap them with `jq -j .log`, or save them with `docker logs`",
    rb'\{.*"__CURSOR"': "are wrapped in journald's JSON. Save them with `journalctl --output cat`",
    rb'[^{"]*[|:] \{"': (
        "have a prefix before their JSON. Save them with `journalctl --output cat` or "
        "`docker compose logs --no-log-prefix`"
    ),
}
_START = 2_000  # bytes of a line, which keeps the patterns quick


def check_container(path: str, head: bytes) -> None:
    """By the first bytes of the file's content."""
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{path} is UTF-16, as PowerShell's `>` writes. Give the original, or save it as UTF-8.")
    if head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar":
        raise InputError(f"{path} is a zip or tar archive. Unpack it, and give the logs that it holds.")
    if b"\n" not in head and b"\r" in head.strip():
        raise InputError(f"{path}: its lines end in a carriage return alone. Save it with Unix or Windows line ends.")


def check_lines(path: str, lines: list[bytes]) -> None:
    """By the file's first lines. Most must agree, so that no visitor's request can fail a run."""
    for pattern, complaint in _WRAPPERS.items():
        if 2 * sum(bool(re.match(pattern, line[:_START])) for line in lines) > len(lines):
            raise InputError(f"{path}: its lines {complaint}.")
