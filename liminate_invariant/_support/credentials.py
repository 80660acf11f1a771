"""Tells which names and values are credentials.

The names follow those that error trackers scrub, less the ones that a tool's arguments use for
ordinary things, such as `session` and `key`.
"""

import functools
import os
import re
from collections.abc import Iterator
from typing import Any

_LEAST = 6
"""Characters. A shorter value, such as the token `USDC`, is no secret."""

_KEY_KINDS = (
    "api|secret|private|access|auth|client|account|app|master|admin|service|session|signing"
    "|encryption|license|licence|subscription|ssh|deploy"
)
_WORD = (
    r"(?:token|secrets?|passwords?|passwd|passphrase|authorization|cookies?|credentials?|jwt"
    rf"|(?:{_KEY_KINDS})_?keys?|(?<![a-z])(?:o?auth|authentication|pass|pat|bearer)|_pwd)"
)
_ENDS_IN_WORD = re.compile(
    rf"{_WORD}(?:_?\d+|_(?:value|confirm|confirmation))?$|(?:api|access)_?key_id$"
)
_VARIABLE = re.compile(rf"{_WORD}(?![a-z])|_key(?:_?\d+)?$")
_ABOUT_ONE = re.compile(
    r"_(?:id|name|user|username|email|file|path|dir|sock|url|uri|host|endpoint|domain|type|mode"
    r"|method|provider|header|scope|audience|issuer|algorithm|rate|count|limit|enabled)$"
)
_ORDINARY = re.compile(
    r"(?:page|paging|pagination|next|prev|previous|continuation|cursor|sync|idempotency|request"
    r"|eos|bos|pad|stop)_?token$"
    r"|(?:sort|partition|primary|foreign|cache|idempotency|public|publishable|project|issue|object"
    r"|gpg)_key$"
)
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]+")

_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,13}|[A-Z]{1,14}|[-+]?[\d.,]+")
_PATH = re.compile(r"(?:~|\.\.?)?(?:/[\w.@ -]+)+/?|[A-Za-z]:\\.*")
_URL_PASSWORD = re.compile(r"""://[^\s/:@"'`]*+:(?![${<]|%[s(])([^\s/?#"'`\\]+)@""")
_URL_PARAMETER = re.compile(r"[?&]([\w.-]++)=([\w.~%+/=-]++)")
_JSON_PAIR = re.compile(r"""["']([\w.-]{3,60}+)["']: ?["']([^"'\\]{6,}+)["']""")


@functools.lru_cache(4096)
def is_secret_name(name: str) -> bool:
    """Whether a variable, a header, an argument or a key of this name holds a credential."""
    words = _WORD_BREAK.sub("_", name[-100:]).lower()
    if _ORDINARY.search(words):
        return False
    if _ENDS_IN_WORD.search(words):
        return True
    # Variables have such names as STRIPE_KEY and GITHUB_TOKEN_PROD. Among arguments, `room_key`
    # and `token_address` are no secrets.
    if name.isupper():
        return bool(_VARIABLE.search(words)) and not _ABOUT_ONE.search(words)
    return False


def is_secret_parameter(name: str) -> bool:
    """Whether a parameter of this name in a URL's query holds a credential."""
    return is_secret_name(name) or name.lower().rpartition("-")[2] in ("key", "sig", "signature")


def is_secret_value(text: str) -> bool:
    """Whether a text that has a secret name is a secret."""
    if len(text) < _LEAST:
        return False
    # A key in base64 may look like a path, but it has capitals and no dot.
    is_path = _PATH.fullmatch(text) and (text.islower() or "." in text or os.path.exists(text))
    return not is_path


def is_distinctive(secret: str) -> bool:
    """Whether it can be told from ordinary text, as `postgres` and `123456` cannot."""
    return is_secret_value(secret) and not _PLAIN_WORD.fullmatch(secret)


def spans_in_urls(text: str) -> Iterator[tuple[int, int]]:
    """Where the text has the password of a URL, or a secret in a URL's query."""
    for match in _URL_PASSWORD.finditer(text):
        yield match.span(1)
    for match in _URL_PARAMETER.finditer(text):
        if is_secret_name(match[1]) and is_secret_value(match[2]):
            yield match.span(2)


def holds_secrets(name: str, value: Any) -> bool:
    """Whether every text in this named value is a secret.

    A mapping such as `auth` is judged key by key instead, unless it holds cookies or secrets, or
    wraps one `value`.
    """
    if isinstance(value, dict):
        is_wrapped = "value" in value and is_secret_name(name)
        return is_wrapped or name.lower().endswith(("cookies", "secrets"))
    return is_secret_name(name)


def secrets_in(data: Any, *, is_secret: bool = False) -> Iterator[str]:
    """The texts in JSON data that have secret names, also in JSON that is itself held as text."""
    if isinstance(data, dict):
        for name, value in data.items():
            yield from secrets_in(value, is_secret=is_secret or holds_secrets(name, value))
    elif isinstance(data, list):
        for item in data:
            yield from secrets_in(item, is_secret=is_secret and not isinstance(item, dict))
    elif isinstance(data, str):
        if is_secret and is_secret_value(data):
            yield data
        elif "{" in data:
            for name, value in _JSON_PAIR.findall(data):
                if is_secret_name(name) and is_secret_value(value):
                    yield value
