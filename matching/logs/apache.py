"""Apache's LogFormat directives, as nginx variables. See httpd.apache.org/docs/2.4/mod/mod_log_config.html."""

import re

_DIRECTIVE = re.compile(r"%[!\d,<>]*(?:\{([^}]*)\})?[<>]?(\^t[io]|[A-Za-z%])")
_VARIABLES = {
    "a": "remote_addr",
    "h": "remote_addr",
    "u": "remote_user",
    "r": "request",
    "m": "request_method",
    "U": "uri",
    "q": "args",
    "s": "status",
    "b": "body_bytes_sent",
    "B": "body_bytes_sent",
    "O": "bytes_sent",
    "v": "server_name",
    "V": "host",
}
_PREFIXES = {"i": "http_", "o": "sent_http_", "C": "cookie_"}
# Polars' spelling of the parts of a time that Apache has its own words for.
_TIME_PARTS = {"msec_frac": "%3f", "usec_frac": "%6f"}
_EPOCHS = ("sec", "msec", "usec")


def is_apache_format(text: str) -> bool:
    return "$" not in text and bool(_DIRECTIVE.search(text))


def as_template(log_format: str) -> str:
    """A time with its own strftime format becomes `${strftime:FORMAT}`."""
    return _DIRECTIVE.sub(_variable, log_format.replace(r"\"", '"').replace(r"\t", "\t"))


def _variable(directive: re.Match[str]) -> str:
    argument, letter = directive.groups()
    if letter == "%":
        return "%"
    if letter == "t":
        argument = re.sub(r"^(begin|end):?", "", argument or "")
        if argument in _EPOCHS:
            return "${msec}"
        return f"${{strftime:{_TIME_PARTS.get(argument, argument)}}}" if argument else "[${time_local}]"
    if letter in _PREFIXES and argument:
        return f"${{{_PREFIXES[letter]}{argument.lower().replace('-', '_')}}}"
    return f"${{{_VARIABLES.get(letter, '_')}}}"
