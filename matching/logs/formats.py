"""The log formats that admatch knows, as data. Each line is tried against them in order, so formats may mix freely.

A text format is a template in nginx's `log_format` syntax; `$_` is a field to pass over. What follows `OPTIONAL` may
be missing, or have other fields before it. A JSON format lists the keys of each field, the most trusted first.
"""

from enum import IntEnum
from itertools import product


class Slot(IntEnum):
    """The fields that the parser can find in a line."""

    REQUEST = 0  # method, target and protocol in one
    METHOD = 1
    URI = 2  # path and query in one
    PATH = 3
    QUERY = 4
    DATE = 5
    TIME = 6
    STATUS = 7
    BYTES = 8
    CLIENT = 9
    USER = 10
    HOST = 11
    REFERRER = 12
    AGENT = 13
    FORWARDED = 14
    COOKIE = 15
    PURPOSE = 16
    CONTENT_TYPE = 17
    TRAILER = 18  # whatever follows a Combined line


OPTIONAL = "\x00"
_COMBINED = f'[$time_local] "$request" $status{OPTIONAL} $body_bytes_sent "$http_referer" "$http_user_agent"$trailer'
_VISITORS = ("$remote_addr - $remote_user ", "$host $remote_addr - $remote_user ")
_PREFIXES = ("<$_ $_ $_ $_ $_ $_ - ", "$_: ", "$_| ")  # syslog by RFC 5424 and by RFC 3164; Docker Compose
_BALANCER = '$time_iso8601 $_ $remote_addr $_ $_ $_ $_ $status $_ $_ $bytes_sent "$request" "$http_user_agent"'

TEXT_FORMATS: dict[str, list[str]] = {
    "combined": [_VISITORS[0] + _COMBINED, "$remote_addr $_ $one_word_user " + _COMBINED],
    "vhost": [_VISITORS[1] + _COMBINED],
    "alb": ["$_ " + _BALANCER],
    "elb": [_BALANCER],
    "syslog": [prefix + visitor + _COMBINED for prefix, visitor in product(_PREFIXES, _VISITORS)],
    # Figure 1 of Sree Vani's paper prints this form with some of its spaces missing.
    "short": [
        f'$remote_addr{a}[$time_local]{a}"$request"{b}$status{OPTIONAL} $body_bytes_sent'
        for a, b in product((" ", ""), repeat=2)
    ],
}
TEXT_FORMATS["common"] = TEXT_FORMATS["combined"]

# nginx's variables. Apache's directives are translated to them, and they are the usual keys of nginx's JSON too.
VARIABLES: dict[Slot, list[str]] = {
    Slot.REQUEST: ["request"],
    Slot.METHOD: ["request_method", "method"],
    Slot.URI: ["request_uri"],
    Slot.PATH: ["uri", "document_uri", "path"],
    Slot.QUERY: ["args", "query_string"],
    Slot.TIME: ["time_iso8601", "time_local", "msec", "time", "timestamp", "@timestamp"],
    Slot.STATUS: ["status"],
    Slot.BYTES: ["body_bytes_sent", "bytes_sent", "bytes"],
    Slot.CLIENT: ["remote_addr", "realip_remote_addr", "client_ip", "remote_ip"],
    Slot.USER: ["remote_user", "one_word_user"],
    Slot.HOST: ["host", "http_host", "server_name", "vhost"],
    Slot.REFERRER: ["http_referer", "http_referrer", "referer", "referrer"],
    Slot.AGENT: ["http_user_agent", "user_agent"],
    Slot.COOKIE: ["http_cookie"],
    Slot.PURPOSE: ["http_sec_purpose", "http_purpose", "http_x_moz"],
    Slot.CONTENT_TYPE: ["sent_http_content_type"],
    Slot.TRAILER: ["trailer"],
}

# In a key of FORWARDED, {header}, {lower} and {variable} are spellings of the name given to --forwarded-for.
JSON_FORMATS: dict[str, dict[Slot, list[str]]] = {
    "caddy": {
        Slot.METHOD: ["request.method"],
        Slot.URI: ["request.uri"],
        Slot.TIME: ["ts"],
        Slot.STATUS: ["status"],
        Slot.BYTES: ["size"],
        Slot.CLIENT: ["request.client_ip", "request.remote_ip", "request.remote_addr"],
        Slot.USER: ["user_id"],
        Slot.HOST: ["request.host"],
        Slot.REFERRER: ["request.headers.Referer"],
        Slot.AGENT: ["request.headers.User-Agent"],
        Slot.FORWARDED: ["request.headers.{header}"],
        Slot.COOKIE: ["request.headers.Cookie"],
        Slot.PURPOSE: ["request.headers.Sec-Purpose", "request.headers.Purpose"],
        Slot.CONTENT_TYPE: ["resp_headers.Content-Type"],
    },
    "traefik": {
        Slot.METHOD: ["RequestMethod"],
        Slot.URI: ["RequestPath"],
        Slot.TIME: ["StartLocal", "StartUTC"],
        Slot.STATUS: ["DownstreamStatus"],
        Slot.BYTES: ["DownstreamContentSize"],
        Slot.CLIENT: ["ClientHost", "ClientAddr"],
        Slot.USER: ["ClientUsername"],
        Slot.HOST: ["RequestHost"],
        Slot.REFERRER: ["request_Referer"],
        Slot.AGENT: ["request_User-Agent"],
        Slot.FORWARDED: ["request_{header}"],
        Slot.COOKIE: ["request_Cookie"],
        Slot.PURPOSE: ["request_Sec-Purpose", "request_Purpose"],
        Slot.CONTENT_TYPE: ["downstream_Content-Type"],
    },
    "cloudflare": {
        Slot.METHOD: ["ClientRequestMethod"],
        Slot.URI: ["ClientRequestURI"],
        Slot.PATH: ["ClientRequestPath"],
        Slot.TIME: ["EdgeStartTimestamp", "EdgeEndTimestamp"],
        Slot.STATUS: ["EdgeResponseStatus"],
        Slot.BYTES: ["EdgeResponseBodyBytes", "EdgeResponseBytes"],
        Slot.CLIENT: ["ClientIP"],
        Slot.HOST: ["ClientRequestHost"],
        Slot.REFERRER: ["ClientRequestReferer"],
        Slot.AGENT: ["ClientRequestUserAgent"],
        Slot.FORWARDED: ["RequestHeaders.{lower}"],
        Slot.PURPOSE: ["RequestHeaders.sec-purpose"],
        Slot.CONTENT_TYPE: ["EdgeResponseContentType"],
    },
    "nginx-json": {**VARIABLES, Slot.FORWARDED: ["http_{variable}", "{variable}"]},
}

# The names in a `#Fields:` line of IIS, CloudFront and other W3C logs, in lower case.
W3C_FIELDS: dict[Slot, list[str]] = {
    Slot.METHOD: ["cs-method"],
    Slot.URI: ["cs-uri"],
    Slot.PATH: ["cs-uri-stem"],
    Slot.QUERY: ["cs-uri-query"],
    Slot.DATE: ["date"],
    Slot.TIME: ["time"],
    Slot.STATUS: ["sc-status"],
    Slot.BYTES: ["sc-bytes", "bytes"],
    Slot.CLIENT: ["c-ip"],
    Slot.USER: ["cs-username"],
    Slot.HOST: ["x-host-header", "cs-host", "cs(host)"],  # CloudFront's cs(Host) is the distribution, not the site
    Slot.REFERRER: ["cs(referer)", "cs(referrer)"],
    Slot.AGENT: ["cs(user-agent)"],
    Slot.FORWARDED: ["{lower}", "cs({lower})"],
    Slot.COOKIE: ["cs(cookie)"],
    Slot.PURPOSE: ["cs(sec-purpose)"],
    Slot.CONTENT_TYPE: ["sc-content-type"],
}
W3C_NAMES = ("w3c", "iis", "cloudfront")
