"""The log formats that admatch knows, as data. Each line is tried against all of them, so formats may mix freely.

A text format is a template in nginx's `log_format` syntax; `$_` is a field to pass over. What follows `OPTIONAL` may
be missing, or have other fields before it. No line may fit two templates: `SHAPES` keeps them apart.
A JSON format lists the keys of each field, the most trusted first.
"""

from enum import IntEnum, IntFlag, auto
from itertools import product


class Slot(IntEnum):
    """The fields that the parser can find in a line."""

    REQUEST = 0  # method, target and protocol in one
    METHOD = 1
    URI = 2  # path and query in one
    PATH = 3  # with or without the query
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
    PEER = 19  # the address that counts if the line has no other
    MESSAGE = 20  # the line within a wrapper


class Shape(IntFlag):
    """What the text of a field looks like. It has exactly one of these."""

    BLANK = auto()
    NUMBER = auto()
    IP = auto()  # with or without a port
    LIST = auto()  # of addresses
    DOTTED = auto()  # www.example.com, first.last
    WORD = auto()
    WORDS = auto()  # front desk
    SYMBOLS = auto()  # one word, such as DOMAIN\user
    STAMP = auto()  # an ISO time
    PHRASE = auto()  # several fields, or one with brackets
    QUOTED = auto()  # holds a quotation mark or a brace


_NAME = Shape.BLANK | Shape.NUMBER | Shape.DOTTED | Shape.WORD | Shape.SYMBOLS
_ADDRESS = _NAME | Shape.IP | Shape.LIST | Shape.WORDS
# The variables whose text is checked: the slot that each fills, and the shapes that it may have.
SHAPES: dict[str, tuple[Slot | None, Shape]] = {
    "remote_addr": (Slot.CLIENT, _ADDRESS),
    "address_and_port": (Slot.CLIENT, Shape.IP | Shape.DOTTED | Shape.WORD),  # even IPv6 has a port, with no brackets
    "ip": (Slot.CLIENT, Shape.IP),
    "ips": (Slot.CLIENT, Shape.IP | Shape.LIST | Shape.WORD),
    "ip_list": (Slot.CLIENT, Shape.LIST),
    "forwarded": (Slot.CLIENT, Shape.IP | Shape.LIST | Shape.BLANK),
    "peer": (Slot.PEER, Shape.IP),
    "ident": (None, _NAME & ~Shape.DOTTED),
    "login": (Slot.USER, _NAME | Shape.WORDS),
    "one_word_login": (Slot.USER, _NAME),
    "site": (Slot.HOST, Shape.DOTTED),
    "virtual_host": (Slot.HOST, _NAME),
    "ip_as_host": (Slot.HOST, Shape.IP),
    "any_host": (Slot.HOST, _NAME | Shape.IP),
    "number": (None, Shape.NUMBER),
    "stamp": (None, Shape.STAMP),
    "prefix": (None, ~Shape.QUOTED),
}

OPTIONAL = "\x00"
_RESPONSE = f'"$request" $status{OPTIONAL} $body_bytes_sent "$http_referer" "$http_user_agent"$trailer'
_COMBINED = f" [$time_local] {_RESPONSE}"
_BALANCER = '$time_iso8601 $_ $address_and_port $_ $_ $_ $_ $status $_ $_ $bytes_sent "$request" "$http_user_agent"'
_ENVOY = '$bytes_sent $_ $_ "$remote_addr" "$http_user_agent" "$_" "$host" "$_"'
_ENVOY_START = '[$time_iso8601] "$request" $status $_'
_LISTS = ("$ip_list $peer - $login", '"$forwarded" $peer - $login')

TWO_ADDRESSES = "$ip_as_host $ips - $login" + _COMBINED
VISITOR_THEN_PROXY = "$ip $peer - $login" + _COMBINED
"""Of two addresses, the visitor's is the second, unless a sample of the log shows that it is the first."""

TEXT_FORMATS: dict[str, list[str]] = {
    "combined": [
        visitor + _COMBINED
        for visitor in (
            "$remote_addr - $login",
            "$remote_addr $ident $one_word_login",
            "$ip - - $login",
            '$remote_addr "-" "-"',  # Fastly
            "$remote_addr - [$_] - $login",  # early ingress-nginx
            *_LISTS,
        )
    ],
    "vhost": [
        *(
            visitor + _COMBINED
            for visitor in (
                "$virtual_host $remote_addr - $login",
                '"$site" $remote_addr - $login',
                "$site $ip $one_word_login",
                "$ip $site - $login",
                "$remote_addr $site $one_word_login",  # OVH
                "$remote_addr - $site $one_word_login",
                "$remote_addr - $site $_ $one_word_login",  # Virtualmin
                *(f"$any_host {visitor}" for visitor in _LISTS),
            )
        ),
        TWO_ADDRESSES,
        f"$virtual_host $remote_addr - $login [$time_local] ($_) {_RESPONSE}",  # Gandi
    ],
    "alb": ["$_ " + _BALANCER],
    "elb": [_BALANCER],
    "s3": [
        "$_ $_ [$time_local] $remote_addr $_ $_ $_ $_ ${request?} $status $_ $bytes_sent $_ $_ $_ "
        "${http_referer?} ${http_user_agent?}"
    ],
    "haproxy": ['$address_and_port [$time_local] $_ $_ $_ $status $bytes_sent $_ $_ $_ $number/$_"$request"'],
    "envoy": [f"{_ENVOY_START} $number {_ENVOY}"],
    "istio": [
        f'{_ENVOY_START} $_ $_ "$_" $_ {_ENVOY} $_ $_ $_ $peer',
        f'{_ENVOY_START} "$_" "$_" $_ {_ENVOY} $_ $_ $_ $peer',  # before 1.9
    ],
    "bunny": ["$_|$status|$msec|$bytes_sent|$number|$remote_addr|$http_referer|$request_uri|$_|$http_user_agent|$_"],
    # Figure 1 of Sree Vani's paper prints this form with some of its spaces missing.
    "short": [
        f"$remote_addr{a}[$time_local]{a}{_RESPONSE.replace(' ', b, 1)}" for a, b in product((" ", ""), repeat=2)
    ],
}
TEXT_FORMATS["common"] = TEXT_FORMATS["ingress-nginx"] = TEXT_FORMATS["combined"]
TEXT_FORMATS["syslog"] = TEXT_FORMATS["combined"] + TEXT_FORMATS["vhost"]

SERVER_MESSAGES = ["$number/$number/$number $_ [$_] $_", "[$_ $_ $number $_ $number] [$_] $_"]
"""The error logs of nginx and Apache, which a container mixes with the access log."""
WRAPPERS = [
    "<$number>1 $_ $_ $_ $_ $_ - $message",  # syslog by RFC 5424
    "<$number>1 $_ $_ $_ $_ $_ [$_] $message",
    "$stamp stdout F $message",  # Kubernetes' own files
    "$stamp stderr F $message",
    "$stamp $message",  # --timestamps
    "[pod/$_] $message",  # kubectl logs --prefix
    '["$site"] $message',  # LiteSpeed
    "[$site] $message",
    '"$message"',
    "$prefix| $message",  # Docker Compose
    "$prefix: $message",  # syslog by RFC 3164, and journalctl
]
"""What other programs put around a line of any format."""
MESSAGE_KEYS = ["log", "MESSAGE", "textPayload", "message", "msg"]
"""Those of Docker, journald, Google's Cloud Logging and log shippers."""

# nginx's variables. Apache's directives are translated to them.
VARIABLES: dict[Slot, list[str]] = {
    Slot.REQUEST: ["request"],
    Slot.METHOD: ["request_method", "method"],
    Slot.URI: ["request_uri"],
    Slot.PATH: ["url", "uri", "document_uri", "path"],
    Slot.QUERY: ["args", "query_string"],
    Slot.TIME: ["time_iso8601", "time_local", "msec", "timestamp", "@timestamp", "time"],
    Slot.STATUS: ["status"],
    Slot.BYTES: ["body_bytes_sent", "bytes_sent", "bytes"],
    Slot.CLIENT: ["remote_addr", "realip_remote_addr", "client_ip", "remote_ip"],
    Slot.USER: ["remote_user"],
    Slot.HOST: ["host", "http_host", "server_name", "vhost"],
    Slot.REFERRER: ["http_referer", "http_referrer", "referer", "referrer"],
    Slot.AGENT: ["http_user_agent", "user_agent"],
    # In a key of FORWARDED, {header}, {lower} and {variable} are spellings of a forwarding header's name.
    Slot.FORWARDED: ["http_{variable}", "proxy_add_{variable}", "{variable}"],
    Slot.COOKIE: ["http_cookie"],
    Slot.PURPOSE: ["http_sec_purpose", "http_purpose", "http_x_moz"],
    Slot.CONTENT_TYPE: ["sent_http_content_type"],
}
FORWARDING_HEADERS = ("cf-connecting-ip", "true-client-ip", "x-forwarded-for", "x-real-ip")

# The names in a `#Fields:` line of IIS, CloudFront and other W3C logs.
W3C_FIELDS: dict[Slot, list[str]] = {
    Slot.METHOD: ["cs-method"],
    Slot.PATH: ["cs-uri-stem", "cs-uri"],
    Slot.QUERY: ["cs-uri-query"],
    Slot.DATE: ["date", "date-local"],
    Slot.TIME: ["timestamp(ms)", "time", "time-local"],
    Slot.STATUS: ["sc-status", "c-status"],
    Slot.BYTES: ["sc-bytes", "bytes"],
    Slot.CLIENT: ["c-ip"],
    Slot.USER: ["cs-username", "c-auth-id"],
    Slot.HOST: ["x-host-header", "cs-host", "cs(Host)"],  # CloudFront's cs(Host) is the distribution, not the site
    Slot.REFERRER: ["cs(Referer)", "cs(Referrer)"],
    Slot.AGENT: ["cs(User-Agent)"],
    Slot.FORWARDED: ["{lower}", "cs({lower})"],
    Slot.COOKIE: ["cs(Cookie)"],
    Slot.PURPOSE: ["cs(Sec-Purpose)"],
    Slot.CONTENT_TYPE: ["sc-content-type"],
}
W3C_NAMES = ("w3c", "iis", "cloudfront")

# Keys that people choose themselves. Each may also be written as clientIp, ClientIp, clientip or client-ip.
USUAL_KEYS: dict[Slot, str] = {
    Slot.REQUEST: "request_line http_request",
    Slot.METHOD: "http_method verb http.request.method req.method",
    Slot.URI: "request_url original_url x_envoy_origin_path url.original req.url request.url",
    Slot.PATH: "request_path url_path uri_path url.path request.path",
    Slot.QUERY: "query querystring url.query",
    Slot.DATE: "date",
    Slot.TIME: "start_time date_time time_stamp ts",
    Slot.STATUS: "status_code response_status response_code http_status http.response.status_code res.status_code "
    "response.status response code",
    Slot.BYTES: "response_body_size response_size response_bytes size length http.response.body.bytes",
    Slot.CLIENT: "remote_address client_address client_addr ip ip_address client src_ip source_ip remote_host remote "
    "client.ip source.ip req.remote_address",
    Slot.USER: "user user_name auth user.name",
    Slot.HOST: "authority :authority request_host virtual_host domain url.domain req.headers.host",
    Slot.REFERRER: "request_referer request_referrer http.request.referrer req.headers.referer",
    Slot.AGENT: "request_user_agent agent ua user_agent.original req.headers.user_agent",
    Slot.FORWARDED: "xff forwarded_for",
    Slot.COOKIE: "cookie cookies",
    Slot.PEER: "downstream_remote_address",
}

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
    "google": {
        Slot.METHOD: ["httpRequest.requestMethod"],
        Slot.URI: ["httpRequest.requestUrl"],
        Slot.TIME: ["timestamp"],
        Slot.STATUS: ["httpRequest.status"],
        Slot.BYTES: ["httpRequest.responseSize"],
        Slot.CLIENT: ["httpRequest.remoteIp"],
        Slot.REFERRER: ["httpRequest.referer"],
        Slot.AGENT: ["httpRequest.userAgent"],
    },
    "azure": {
        Slot.METHOD: ["properties.httpMethod"],
        Slot.URI: ["properties.requestUri"],
        Slot.TIME: ["time"],
        Slot.STATUS: ["properties.httpStatusCode"],
        Slot.BYTES: ["properties.responseBytes"],
        Slot.CLIENT: ["properties.clientIp"],
        Slot.REFERRER: ["properties.referer"],
        Slot.AGENT: ["properties.userAgent"],
    },
    "cloudfront": W3C_FIELDS,
    "nginx-json": VARIABLES,
}
JSON_WITH_USUAL_KEYS = ("nginx-json", "json", "fastly", "envoy", "istio")
