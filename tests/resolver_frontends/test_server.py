"""A real uvicorn on loopback, started by the `serve` command."""

import contextlib
import http.client
import json
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest
from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import validate
from starlette.applications import Starlette
from starlette.routing import Mount

from liminate_coverage.server import create_app

LIMIT = 16 * 1024 * 1024
SERVE = [sys.executable, "-m", "liminate_invariant", "serve"]


@contextlib.contextmanager
def serving(*options):
    with subprocess.Popen(
        [*SERVE, "--port", "0", *options], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        try:
            url = process.stderr.readline().decode().removeprefix("Listening on ").strip()
            assert url.startswith("http://127.0.0.1:"), url
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            process.send_signal(signal.SIGTERM)
            log = process.communicate(timeout=60)[1].decode()
    assert "Traceback" not in log, log


@pytest.fixture(scope="module")
def client():
    with serving() as client:
        yield client


def post(client, content):
    return client.post("/v1/coverage", content=content)


def refusal(response):
    assert response.status_code == 400
    [(key, error)] = response.json().items()
    assert (key, set(error)) == ("error", {"code", "message", "path"})
    return error


def begin_post(client, header, value):
    url = urlsplit(str(client.base_url))
    connection = http.client.HTTPConnection(url.hostname, url.port, timeout=60)
    connection.putrequest("POST", "/v1/coverage")
    connection.putheader(header, value)
    connection.endheaders()
    return contextlib.closing(connection)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_reference_request(client, reference, is_the_reference_report, encoding):
    response = post(client, reference.decode().encode(encoding))
    assert response.status_code == 200
    assert is_the_reference_report(response.json())


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"null", b"\xff", b'{"a": 1, "a": 2}', b'{"\\ud800": 1}', b"[" * 50_000],
    ids=lambda body: repr(body[:20]),
)
def test_what_is_no_request_is_a_400(client, body):
    assert refusal(post(client, body))["code"] == "INVALID_INPUT"


@pytest.mark.parametrize("value", [b"NaN", b"1e999", b"9" * 5000, b'"\\udc00"', b'"100"'])
def test_a_bad_number_is_a_400(client, reference, value):
    assert b": 100" in reference
    error = refusal(post(client, reference.replace(b": 100", b": " + value)))
    assert error["code"] in {"INVALID_INPUT", "INVALID_INVARIANT"}


def test_an_error_says_how_to_mend_it(client, reference):
    error = refusal(post(client, reference.replace(b'"DIRECT"', b'"direct"', 1)))
    assert error["code"] == "UNSUPPORTED_EXECUTION_MODE"
    assert '"DIRECT"' in error["message"]
    assert "edges" in error["path"]


@pytest.mark.parametrize("chunked", [False, True])
def test_the_limit_is_exact(client, reference, chunked):
    def send(size):
        body = reference.ljust(size)
        return post(
            client, (body[i : i + 99_999] for i in range(0, size, 99_999)) if chunked else body
        )

    assert send(LIMIT).status_code == 200
    error = refusal(send(LIMIT + 1))
    assert error["code"] == "INVALID_INPUT"
    assert "--max-bytes" in error["message"]


@pytest.mark.parametrize("chunked", [False, True])
def test_the_limit_holds_before_the_body_ends(client, reference, chunked):
    header = ("Transfer-Encoding", "chunked") if chunked else ("Content-Length", str(10 * LIMIT))
    part = reference.ljust(LIMIT + 1)
    with begin_post(client, *header) as connection:
        connection.send(b"%x\r\n%b\r\n" % (len(part), part) if chunked else part)
        response = connection.getresponse()
        assert response.status == 400
        assert json.load(response)["error"]["code"] == "INVALID_INPUT"


def test_the_limit_can_be_raised_and_a_hang_up_is_no_error(reference):
    with serving("--max-bytes", str(2 * LIMIT)) as client:
        with begin_post(client, "Content-Length", "100") as connection:
            connection.send(b"{")
        assert post(client, reference.ljust(2 * LIMIT)).status_code == 200


def test_health(client):
    assert client.get("/health").json() == {"status": "ok"}


def test_the_openapi_document_describes_what_is_served(client, reference):
    document = client.get("/openapi.json").json()
    validate(document)

    def fits(name, value):
        schema = {"$ref": f"#/components/schemas/{name}", "components": document["components"]}
        return OAS31Validator(schema).is_valid(value)

    bad = reference.replace(b'"DIRECT"', b'"direct"')
    assert fits("Request", json.loads(reference))
    assert not fits("Request", json.loads(bad))
    assert fits("Report", post(client, reference).json())
    assert fits("Error", post(client, bad).json())


@pytest.mark.anyio
async def test_the_app_can_be_mounted(reference, is_the_reference_report):
    transport = httpx.ASGITransport(Starlette(routes=[Mount("/checks", create_app())]))
    async with httpx.AsyncClient(transport=transport, base_url="http://host/checks") as client:
        assert is_the_reference_report((await post(client, reference)).json())
        assert refusal(await post(client, b"[]"))["code"] == "INVALID_INPUT"
        assert (await client.get("/openapi.json")).json()["servers"] == [{"url": "/checks"}]


@pytest.mark.parametrize("limit", [0, -1, True, None, "64"])
def test_a_limit_must_be_a_count(limit):
    with pytest.raises(ValueError, match="max_bytes"):
        create_app(limit)


def test_a_taken_port_is_bad_input():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        done = subprocess.run([*SERVE, "--port", port], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert done.stderr.startswith(f"error: cannot listen on 127.0.0.1, port {port}: ")


@pytest.mark.parametrize("missing", ["uvicorn", "starlette"])
def test_a_missing_extra_is_named(missing):
    code = f"import sys; sys.modules[{missing!r}] = None; import liminate_invariant._cli as c"
    command = [sys.executable, "-c", f"{code}; c.main(['serve', '--port', '0'])"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert 'pip install ".[server]"' in done.stderr
