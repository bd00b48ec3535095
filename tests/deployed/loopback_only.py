"""Loaded as `sitecustomize` into each Python under test: it refuses, and notes down, any host but this machine."""

import sys
from pathlib import Path

REFUSED = Path(__file__).with_name("refused_hosts")


def _refuse_other_hosts(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("localhost", "127.0.0.1", "::1"):
        with REFUSED.open("a") as notes:
            notes.write(f"{host}\n")
        raise RuntimeError(f"{host} is not this machine")


sys.addaudithook(_refuse_other_hosts)
