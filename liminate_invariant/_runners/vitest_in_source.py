"""Vitest's in-source tests, which lie among the code in `if (import.meta.vitest) { ... }`."""

import re

MARK = b"import.meta.vitest"

_START = re.compile(rb"(?m)^([ \t]*)if\s*\(\s*import\.meta\.vitest\s*\)\s*\{")
_COMMENT = rb"//[^\n]*|/\*(?s:.*?)\*/"
_STRING = rb"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\""""
_REGEX = rb"(?<=[(,=:\[!&|?])\s*/(?![/*])(?:\\.|\[(?:\\.|[^]\\\n])*\]|[^/\\\n[])+/"
_IN_CODE = re.compile(b"|".join([_COMMENT, _STRING, _REGEX, rb"[{}`]"]))
_IN_TEMPLATE = re.compile(rb"(?s)\\.|\$\{|`")


def with_old_blocks(old: bytes, new: bytes) -> bytes | None:
    """Today's code with the old tests. None if the tests cannot be told from the code."""
    before, after = _split(old), _split(new)
    if before is None or after is None:
        return None
    blocks = before[1::2]
    if len(before) == len(after):
        after[1::2] = blocks
        return b"".join(after)
    return b"\n".join([b"".join(after[::2]), *blocks])


def _split(text: bytes) -> list[bytes] | None:
    """Code and blocks of tests in turn, with code first and last."""
    parts, done = [], 0
    while start := _START.search(text, done):
        end = _end_of_block(text, start.end())
        if end is None:
            return None
        # A brace that was misread would leave some of the tests among the code.
        block = text[start.start() : end]
        if b"\n" in block:
            is_closed = block.endswith(b"\n" + start[1] + b"}")
        else:
            is_closed = not text[end:].partition(b"\n")[0].strip(b"; \r")
        if not is_closed:
            return None
        parts += [text[done : start.start()], block]
        done = end
    parts.append(text[done:])
    for code in parts[::2]:
        if MARK in re.sub(_COMMENT + rb"|!import\.meta\.vitest", b"", code):
            return None
    return parts


def _end_of_block(text: bytes, at: int) -> int | None:
    opened = [b"{"]
    while opened:
        in_template = opened[-1] == b"`"
        token = (_IN_TEMPLATE if in_template else _IN_CODE).search(text, at)
        if token is None:
            return None
        at = token.end()
        if token[0] == b"}" or (token[0] == b"`" and in_template):
            opened.pop()
        elif token[0] in (b"{", b"${", b"`"):
            opened.append(token[0])
    return at
