import contextlib
import gzip
import logging
import socket
import sys
import threading
import zlib
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from liminate_invariant import probes
from liminate_invariant._agents.calling import measure
from liminate_invariant._core.messages import Measure
from liminate_invariant._models.errors import InvariantError, MissingExtraError, OptionError

pytestmark = pytest.mark.anyio

PAGES = {
    "/ok": (200, b'\xef\xbb\xbf{"errors": 0}'),
    "/page": (200, b"<html>"),
    "/twice": (200, b'{"errors": 9, "errors": 0}'),
    "/moved": (302, b""),
    "/down": (503, b'{"why": "no database"}'),
}
COMPRESSED = {
    "/gzip": ("gzip", gzip.compress(b'{"errors": 0}')),
    "/deflate": ("deflate", zlib.compress(b'{"errors": 0}')),
    "/bare-deflate": ("Deflate", zlib.compress(b'{"errors": 0}', wbits=-15)),
    "/gzip-large": ("gzip", gzip.compress(b"1" * 33_000_000)),
    "/gzip-cut": ("gzip", gzip.compress(b"1234567890")[:-8]),
    "/gzip-twice": ("gzip", gzip.compress(b"1") + gzip.compress(b"00")),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        with contextlib.suppress(ConnectionError):
            if self.path in PAGES:
                self.answer(*PAGES[self.path])
            elif self.path in COMPRESSED:
                encoding, body = COMPRESSED[self.path]
                self.answer(200, body, encoding=encoding)
            elif self.path == "/short":
                self.answer(200, b"12", length=3)
            elif self.path == "/hang":
                self.rfile.read()
            elif self.path == "/endless":
                self.answer(200, b"", length=10**12)
                while True:
                    self.wfile.write(b"1" * 65_536)
            elif self.path != "/drop":
                self.answer(401, f"{self.path}\n{self.headers}".encode())

    def answer(self, status, body, length=None, encoding=None):
        self.send_response(status)
        if encoding:
            self.send_header("Content-Encoding", encoding)
        self.send_header("Content-Length", str(length or len(body)))
        self.send_header("Location", "/ok")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("path", "status", "value", "detail"),
    [
        ("/ok", 200, "pass", "status 200"),
        ("/endless", 200, "pass", "status 200"),
        ("/moved", {200, 302}, "pass", "status 302"),
        ("/moved", 200, "fail", "status 302. Expected: 200"),
        ("/down", 200, "fail", "no database"),
        ("/drop", 200, "fail", "no complete HTTP response"),
        ("/short", 200, "fail", "no complete HTTP response"),
    ],
)
async def test_the_status_decides(site, path, status, value, detail):
    reading = await probes.http(site + path, status=status).fn()
    assert reading.value == value
    assert detail in reading.detail


async def test_a_refused_connection_is_a_fail():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        reading = await probes.http(f"http://127.0.0.1:{unheard.getsockname()[1]}").fn()
    assert reading.value == "fail"
    assert "refused" in reading.detail


@pytest.mark.parametrize("path", ["/ok", "/gzip", "/deflate", "/bare-deflate"])
async def test_the_body_as_json(site, path):
    assert (await probes.http(site + path, json=True).fn()).value == {"errors": 0}


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/down", "status 503"),
        ("/page", "not valid"),
        ("/twice", "not valid"),
        ("/short", "no complete"),
        ("/endless", "32,000,000 bytes"),
        ("/gzip-large", "32,000,000 bytes"),
        ("/gzip-cut", "not valid"),
        ("/gzip-twice", "not valid"),
    ],
)
async def test_a_doubtful_body_is_an_error(site, path, reason):
    with pytest.raises(InvariantError, match=reason):
        await probes.http(site + path, json=True).fn()


async def test_a_silent_server_runs_into_the_timeout(site):
    sample = (await measure(probes.http(f"{site}/hang", timeout=0.2), Measure("x", None))).sample
    assert sample.error.type == "TimeoutError"


async def test_a_tls_failure_is_an_error_not_a_fail(site):
    with pytest.raises(InvariantError, match="could not be reached"):
        await probes.http(site.replace("http", "https")).fn()


async def test_secrets_are_sent_but_reach_neither_detail_nor_log(site, caplog):
    caplog.set_level(logging.DEBUG)
    url = site.replace("//", "//kim:secret-1@") + "/hook/secret-2?key=secret%2D3"
    reading = await probes.http(url, headers={"X-Key": "Bearer secret-4"}).fn()
    assert "Authorization: ***" in reading.detail
    assert "X-Key: ***" in reading.detail
    assert "secret" not in reading.detail + caplog.text


@pytest.mark.parametrize(
    "bad",
    [
        {"url": "/health"},
        {"url": "http://"},
        {"url": None},
        {"status": "200"},
        {"status": []},
        {"status": 2000},
        {"json": "yes"},
        {"headers": {"A": "b\r\nC: d"}},
        {"headers": {"A": 1}},
    ],
)
def test_bad_options_are_refused_at_once(site, bad):
    with pytest.raises(OptionError, match=next(iter(bad))):
        probes.http(**{"url": site, **bad})


@pytest.mark.parametrize("argument", ["url", "headers"])
def test_a_misplaced_secret_is_not_shown(argument):
    with pytest.raises(OptionError) as caught:
        probes.http(**{"url": "https://shop.test", argument: "sk-hunter2"})
    assert "hunter2" not in str(caught.value)


def test_a_status_may_be_an_enum():
    assert "status" not in probes.http("https://shop.test", status=HTTPStatus.OK).settings


def test_the_missing_extra_is_named(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "httpx", None)
    with pytest.raises(MissingExtraError, match=r"\.\[http\]"):
        probes.http(site)
