"""Reads a store's path or URL. No error here repeats it, since it may hold a password."""

import os
import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import quote, unquote, urlsplit

from .._models.errors import OptionError, missing_extra

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9]+)(?:\+\w+)?://")
_LIKE_A_URL = re.compile(r":[^/\\].*@|^\w\w+:/.*@|password\s*=", re.IGNORECASE)
_SECRETS = ("password", "sslpassword")
_PLACES = ("host", "hostaddr", "port", "dbname", "service")
"""The settings that say which database is meant."""
_SEARCH_PATH = re.compile(r"search[_-]path=((?:\\.|\S)+)", re.IGNORECASE)
_FORMS = "A store is a file's path, or a URL such as postgresql://USER:PASSWORD@HOST/DATABASE."


@dataclass(frozen=True, slots=True)
class Address:
    name: str
    """Fit to show. For SQLite, it is the file's whole path."""
    url: str | None = field(default=None, repr=False)
    """For Postgres, without the secrets, since libpq quotes a URL that it cannot read."""
    secrets: dict[str, str] = field(default_factory=dict, repr=False)


def read_address(location: object) -> Address:
    text = location
    if isinstance(location, os.PathLike):
        text = os.fspath(location)
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise OptionError(_FORMS)
    scheme = _SCHEME.match(text.strip())
    if scheme:
        kind = scheme[1].lower()
        rest = text.strip()[scheme.end() :]
        if kind in ("postgresql", "postgres"):
            return _postgres(rest)
        if kind != "sqlite" or not rest.startswith("/") or "?" in rest:
            raise OptionError(f"This {kind} URL is not one that can be used. {_FORMS}")
        text = rest[1:]
    if _LIKE_A_URL.search(text):
        raise OptionError(f"This looks like a mistyped URL. {_FORMS}")
    if text in ("", ":memory:"):
        raise OptionError(f"A store in memory would keep nothing. {_FORMS}")
    # The process may change its folder, and other processes may reach the file through a link.
    return Address(os.path.realpath(os.path.expanduser(text)))


def _postgres(rest: str) -> Address:
    try:
        parts = urlsplit(f"//{rest}")
    except ValueError:
        parts = None
    if parts is None or parts.fragment or "@" in parts.path + parts.query:
        raise OptionError(
            "The store's URL cannot be read. In a user's name or a password, write "
            "@ as %40, / as %2F, ? as %3F, # as %23, [ as %5B and ] as %5D."
        )
    if find_spec("psycopg") is None:
        raise missing_extra("postgres", "A store on Postgres")
    login, _, hosts = parts.netloc.rpartition("@")
    user, _, password = login.partition(":")
    secrets = {}
    if password:
        secrets["password"] = unquote(password)
    settings = []
    for setting in parts.query.split("&"):
        key, _, value = setting.partition("=")
        key = unquote(key).lower()
        if key in _SECRETS:
            secrets[key] = unquote(value)
        elif setting:
            settings.append(setting)
    base = "postgresql://"
    if user:
        base += user.replace("@", "%40") + "@"
    base += hosts + parts.path
    return Address(_name(base, settings), f"{base}?{'&'.join(settings)}", secrets)


def _name(base: str, settings: list[str]) -> str:
    """The URL with only those settings that tell one store from another."""
    shown = []
    for setting in sorted(settings):
        key, _, value = setting.partition("=")
        if key in _PLACES:
            shown.append(setting)
        elif key == "options":
            paths = _SEARCH_PATH.findall(unquote(value))
            if paths:
                shown.append(f"options=-csearch_path%3D{quote(paths[-1])}")
    if not shown:
        return base
    return f"{base}?{'&'.join(shown)}"
