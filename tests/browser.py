"""The browser snippet, running in Node or in Chromium."""

import json
import shutil
import subprocess
from contextlib import contextmanager

import pytest

# Evaluates an expression for each line. `fetch` reads files, as a browser would from a CDN.
_NODE = """
globalThis.fetch = async (url) =>
  fs.existsSync(url) ? new Response(fs.readFileSync(url)) : new Response("", {status: 404});
globalThis.document = {currentScript: {src: process.argv[1]}};
(0, eval)(fs.readFileSync(new URL(process.argv[1]), "utf8"));
(async () => {
  for await (const line of readline.createInterface({input: process.stdin}))
    console.log(JSON.stringify(await eval(`(async () => ${line})()`)));
})();
"""


@contextmanager
def browser_with(script):
    """Gives a function that evaluates JavaScript, with each `%s` replaced by a value."""
    if not shutil.which("node"):
        pytest.skip("needs Node")
    command = ["node", "--eval", _NODE, script.as_uri()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as node:

        def evaluate(expression, *values):
            node.stdin.write(expression % tuple(map(json.dumps, values)) + "\n")
            node.stdin.flush()
            return json.loads(node.stdout.readline())

        yield evaluate


@contextmanager
def chromium(*hosts, port=None):
    """A browser that finds these hosts at one port of this machine, and no other host at all."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the PATH")
    rules = ", ".join([*(f"MAP {host} 127.0.0.1:{port}" for host in hosts), "MAP * ~NOTFOUND"])
    arguments = ["--disable-gpu", "--disable-quic", "--no-proxy-server", f"--host-resolver-rules={rules}"]
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=arguments)
