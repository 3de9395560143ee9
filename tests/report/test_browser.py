"""The report in headless Chromium, from a server that notes every request."""

import html
import json
import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import hicbalance

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

# The report allows no script, so a page around it does the looking.
FRAME = """<!doctype html><link rel="icon" href="data:,"><pre></pre>
<iframe src="report.html" width="1300" onload="
  const page = this.contentDocument;
  document.querySelector('pre').textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    tags: [...page.querySelectorAll('*')].map(element => element.localName),
    images: [...page.images].map(image => image.naturalWidth),
    lost: [...page.links].map(link => link.hash).filter(to => to && !page.querySelector(to)),
    overflows: page.documentElement.scrollWidth > this.clientWidth,
  })"></iframe>"""


def visit(folder):
    """Return what the report holds, the console's messages, and the paths requested."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    (folder / "frame.html").write_text(FRAME)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        command = [
            CHROMIUM,
            *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
            *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            f"--user-data-dir={folder / 'profile'}",
            "--enable-logging=stderr",
            "--dump-dom",
            f"http://127.0.0.1:{server.server_port}/frame.html",
        ]
        if os.geteuid() == 0:
            command.insert(1, "--no-sandbox")  # Chromium refuses to run as root without it.
        try:
            ran = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        finally:
            server.shutdown()
    found = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", ran.stdout)[1]))
    return found, [line for line in ran.stderr.splitlines() if ":CONSOLE" in line], requests


@pytest.mark.slow
def test_the_page_loads_alone_and_markup_stays_text(cli, make_cool, tmp_path):
    markup = "\"'><img src=x><script>{{ 7 }}&amp;"
    chromosomes = {markup: 40, r"$\nonsense{$": 40}
    uri = make_cool(chromosomes, f"{markup}.cool::/<marquee>", contacts=2000)
    hicbalance.balance_file(uri, name="<u>w")
    assert cli("report", uri, "--name", "<u>w", "-o", tmp_path / "report.html").code == 0
    found, console, requests = visit(tmp_path)
    assert console == []
    assert requests == ["/frame.html", "/report.html"]
    for text in ("The matrix is balanced.", f"{markup}.cool", "/<marquee>", "<u>w"):
        assert text in found["text"]
    assert found["title"].endswith(f"{markup}.cool")
    assert not {"script", "marquee", "u"} & set(found["tags"])
    assert [width > 1000 for width in found["images"]] == [True, True]
    assert found["lost"] == []
    assert not found["overflows"]

    # The page's policy turns a request into a console message, which this test must be able to see.
    with (tmp_path / "report.html").open("a") as page:
        page.write('<img src="stray.png">')
    _, console, requests = visit(tmp_path)
    assert any("stray.png" in line for line in console)
    assert "/stray.png" not in requests
