"""A probe of an HTTP endpoint."""

import base64
import json as stdlib_json
import re
import ssl
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated
from urllib.parse import unquote_plus

import anyio
from pydantic import BeforeValidator, Field, SkipValidation

from .._models.errors import OptionError, missing_extra
from .._models.probe import Probe, Reading
from .._models.probing import MAX_DETAIL, MAX_VALUE_BYTES, ProbeError
from .._models.validation import (
    Count,
    Flag,
    ReadAs,
    Seconds,
    Wanted,
    one_or_more,
    validated,
    where,
)
from .._support.calls import call
from .._support.files import decode
from .._support.strict_json import loads
from .._support.text import excerpt
from ._digests import settings_of
from ._shared import PASS_OR_FAIL, TextsByName

if TYPE_CHECKING:
    import httpx

# How zlib is told each format. Servers send "deflate" both with zlib's header and without it.
_WINDOW_SIZES = {"gzip": (31,), "x-gzip": (31,), "deflate": (15, -15)}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_Status = Annotated[int, Field(strict=True, ge=100, le=599)]
_Statuses = Annotated[
    int | Collection[int],
    ReadAs(list[_Status]),
    BeforeValidator(one_or_more),
    where(len),
    Wanted("an HTTP status or a list of them", collection=True),
]


@validated
def http(
    url: SkipValidation[str],
    *,
    status: _Statuses = 200,
    json: Flag = False,
    headers: TextsByName | None = None,
    samples: Count | None = None,
    timeout: Seconds | None = None,
    independent: Flag | None = False,
) -> Probe:
    """A probe that GETs a URL, and gives "pass" if the status is as expected, and else "fail".

    A refused or dropped connection is a "fail": the service is down. With `json` the value is
    the body, and anything but the expected status with a JSON body is a probe error.

    It follows no redirect and uses no proxy. A failure of DNS or TLS is a probe error. If an error
    page repeats the path, a query value, the credentials or a header's value, that text is masked,
    provided that it has four characters or more.

    Args:
        url: An http or https address. Its path, query and password are kept out of all messages.
        status: The expected status, or several.
        json: Give the body, read as JSON.
        headers: Headers to send. Their values are kept out of all messages.
        samples: As for `Probe`.
        timeout: As for `Probe`.
        independent: As for `Probe`.
    """
    try:
        import httpx  # noqa: F401
    except ImportError as error:
        raise missing_extra("http", "probes.http()") from error
    target = _target(url, headers)
    expected = [status] if isinstance(status, int) else sorted(status)

    async def measure() -> Reading:
        try:
            code, body = await _get(target)
        except _Down as why:
            if json:
                raise ProbeError(str(why)) from None
            return Reading("fail", str(why))
        detail = f"{target.origin} answered with status {code}."
        if code not in expected:
            shown = excerpt(target.scrub(body.decode("utf-8", "replace")), MAX_DETAIL)
            detail = f"{detail} Expected: {', '.join(map(str, expected))}.\n{shown}".strip()
            if json:
                raise ProbeError(detail)
            return Reading("fail", detail)
        if json:
            return Reading(_json_body(body, target.origin), detail)
        return Reading("pass", detail)

    outcomes = None if json else PASS_OR_FAIL
    probe = Probe(measure, samples, timeout, independent, outcomes=outcomes)
    settings = settings_of(http, url=target.url, status=expected, json=json, headers=headers)
    return probe.with_settings(settings)


class _Down(Exception):
    """The service refused or dropped the connection."""


@dataclass(frozen=True, slots=True, repr=False)
class _Target:
    url: "httpx.URL"
    headers: "httpx.Headers"
    secrets: list[str]

    @property
    def origin(self) -> str:
        # The path is left out too, since a webhook keeps its secret there.
        return f"{self.url.scheme}://{self.url.netloc.decode()}"

    def scrub(self, text: str) -> str:
        """The text without the parts of the request that an error page may echo."""
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text


def _target(url: str, given: Mapping[str, str] | None) -> _Target:
    import httpx

    try:
        parsed = httpx.URL(url)
    except (httpx.InvalidURL, TypeError, ValueError):
        parsed = httpx.URL()
    is_port_valid = 0 <= (parsed.port or 0) <= 65_535
    if parsed.scheme not in ("http", "https") or not parsed.host or not is_port_valid:
        raise OptionError("url must be a valid address that starts with http:// or https://.")
    headers = {name: text.strip() for name, text in (given or {}).items()}
    for name, text in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and text.isascii() and text.isprintable()):
            raise OptionError("headers must have plain names, and values of printable ASCII.")
    if parsed.userinfo and "authorization" not in map(str.lower, headers):
        pair = f"{parsed.username}:{parsed.password}".encode()
        headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
    sent = httpx.Headers({"Accept-Encoding": "identity", "User-Agent": "liminate-invariant"})
    sent.update(headers)
    return _Target(parsed.copy_with(userinfo=b""), sent, _secrets(parsed, headers.values()))


def _secrets(url: "httpx.URL", headers: Collection[str]) -> list[str]:
    found = {url.username, url.path, url.raw_path.decode().partition("?")[0], *headers}
    for header in headers:
        found.update(re.split(r"[\s;=,]", header))
    found.update(pair.split("=", 1)[-1] for pair in url.query.decode().split("&"))
    # Hiding the `1` of `?verbose=1` would only garble the page.
    found = {text for text in found if len(text) >= 4} | {url.password}
    found |= {unquote_plus(text) for text in found}
    found |= {stdlib_json.dumps(text)[1:-1] for text in found}
    return sorted(found - {""}, key=len, reverse=True)


async def _get(target: _Target) -> tuple[int, bytes]:
    import httpx

    if target.url.scheme == "https":
        tls = await call(ssl.create_default_context)
    else:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # We use the bare transport, because a client logs each URL, query and all.
    transport = httpx.AsyncHTTPTransport(verify=tls)
    try:
        request = httpx.Request("GET", target.url, headers=target.headers)
        response = await transport.handle_async_request(request)
        body = await _capped_body(response)
        return response.status_code, _decompressed(body, response.headers.get("Content-Encoding"))
    except httpx.TransportError as error:
        if _refused(error):
            raise _Down(f"{target.origin} refused the connection.") from None
        if isinstance(error, httpx.ReadError | httpx.WriteError | httpx.RemoteProtocolError):
            raise _Down(f"{target.origin} gave no complete HTTP response.") from None
        why = target.scrub(str(error)) or type(error).__name__
        raise ProbeError(f"{target.origin} could not be reached: {why}") from None
    finally:
        with anyio.CancelScope(shield=True):
            await transport.aclose()


async def _capped_body(response: "httpx.Response") -> bytes:
    body = bytearray()
    # Cancelling unwinds httpx's nested generators, which a `break` would leave suspended.
    with anyio.CancelScope() as scope:
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > MAX_VALUE_BYTES:
                scope.cancel()
    return bytes(body)


def _decompressed(body: bytes, encoding: str | None) -> bytes:
    """Some servers compress unasked. A body that cannot be decoded is left as it came.

    httpx would decode it without a limit, and the cap on the body is a cap on memory.
    """
    window_sizes = _WINDOW_SIZES.get((encoding or "").strip().lower(), ())
    if len(body) > MAX_VALUE_BYTES:
        return body
    for window_size in window_sizes:
        decoder = zlib.decompressobj(window_size)
        try:
            decoded = decoder.decompress(body, MAX_VALUE_BYTES + 1)
        except zlib.error:
            continue
        is_whole = decoder.eof and not decoder.unused_data
        if is_whole or len(decoded) > MAX_VALUE_BYTES:
            return decoded
    return body


def _refused(error: BaseException | None) -> bool:
    if isinstance(error, BaseExceptionGroup):  # One attempt for each of the host's addresses.
        return any(map(_refused, error.exceptions))
    if error is None:
        return False
    if isinstance(error, ConnectionRefusedError):
        return True
    return _refused(error.__cause__ or error.__context__)


def _json_body(body: bytes, origin: str) -> object:
    if len(body) > MAX_VALUE_BYTES:
        raise ProbeError(f"{origin} sent a body of more than {MAX_VALUE_BYTES:,} bytes.")
    try:
        return loads(decode(body))
    except ValueError:
        # The reason quotes a piece of the body, and a piece of a secret cannot be scrubbed.
        raise ProbeError(f"{origin} sent a body that is not valid, unambiguous JSON.") from None
