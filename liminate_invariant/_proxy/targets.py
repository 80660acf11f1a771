"""The server that the proxy stands in front of: a command or a URL, with its credentials."""

import base64
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx2
from mcp import StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from .._support.credentials import is_distinctive, is_secret_name, is_secret_parameter
from .._support.masking import Mask, masked
from .stderr import masked_stderr

_TO_CONNECT = 30
"""Seconds. An answer has no time limit, since the client can cancel a call."""


@dataclass(frozen=True)
class Command:
    """It gets the proxy's environment, which the client has set up for the server."""

    words: Sequence[str] = field(repr=False)

    @property
    def name(self) -> str:
        """Only the program, since any argument may be a credential."""
        return self.words[0].partition("=")[0].partition(" ")[0]

    def secrets(self) -> list[str]:
        """The values of flags such as `--token`. The default mask knows the environment's."""
        found = []
        for before, word in zip(["", *self.words], self.words, strict=False):
            name, _, value = word.partition("=")
            if before.startswith("-") and is_secret_name(before):
                found.append(word)
            elif is_secret_name(name):
                found.append(value)
        return list(filter(is_distinctive, found))

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Any]:
        program, *arguments = self.words
        server = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
        async with masked_stderr(mask_for(self)) as errors, stdio_client(server, errors) as streams:
            yield streams


@dataclass(frozen=True)
class Url:
    """A server of Streamable HTTP. It gets these headers, and none of a client's."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)

    @property
    def name(self) -> str:
        """Only the host, since some services put a credential in the path."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def secrets(self) -> list[str]:
        parts = urlsplit(self.url)
        found = [self.url]
        for value in self.headers.values():
            found += [value, value.rpartition(" ")[2]]  # With and without a word like "Bearer".
        found += [value for name, value in parse_qsl(parts.query) if is_secret_parameter(name)]
        if parts.password:
            pair = unquote(f"{parts.username}:{parts.password}")
            found += [unquote(parts.password), base64.b64encode(pair.encode()).decode()]
        return list(filter(is_distinctive, found))

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Any]:
        async with (
            httpx2.AsyncClient(
                headers=dict(self.headers),
                timeout=httpx2.Timeout(_TO_CONNECT, read=None),
                # Each call that is under way holds a connection.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            ) as http,
            streamable_http_client(
                self.url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams


Target = Command | Url


def mask_for(target: Target) -> Callable[[str], str]:
    """It hides the server's credentials, and the secrets in the environment."""
    own_mask = Mask((), target.secrets())
    return lambda text: masked(own_mask(text))
