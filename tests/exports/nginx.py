"""A real nginx on this machine, which serves a site and, under another name, its export."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

SITE, CDN = "www.example.com", "cdn.example.net"
_CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {{}}
http {{
    types {{ text/html html; text/javascript js; application/json json; }}
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    access_log access.log combined;
    gzip on; gzip_types text/javascript application/json;
    root {root};
    server {{
        listen 127.0.0.1:{port}; server_name {site};
        location = /ads/index.json {{ expires 1m; }}
        location = /ads/admatch.js {{ expires 1h; }}
        location /ads/data/ {{ expires max; }}
    }}
    server {{ listen 127.0.0.1:{port}; server_name {cdn}; add_header Access-Control-Allow-Origin *; }}
}}
"""


@contextmanager
def nginx_serving(root, folder):
    """Gives the port. The log is `access.log` in the folder."""
    if not (nginx := shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")):
        pytest.skip("needs nginx")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    (folder / "nginx.conf").write_text(_CONFIGURATION.format(root=root, port=port, site=SITE, cdn=CDN))
    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as server:
        try:
            while not (folder / "nginx.pid").exists():  # it listens by then
                assert server.poll() is None, (folder / "error.log").read_text()
                time.sleep(0.02)
            yield port
        finally:
            server.terminate()
