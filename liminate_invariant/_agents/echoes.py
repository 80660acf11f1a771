"""Takes a repetition of the prompt out of a reply, since what we wrote is not the agent's word."""

import re

from .reasoning import OPENING
from .scanning import Unreadable

ECHOED = "The reply only repeats the prompt."
_WORD = re.compile(r"\w")
_HEAD = 40
_LONGEST_GUTTER = 80


def without_echo(reply: str, prompt: str) -> str:
    """An echo starts where the prompt does. It may be wrapped anew, quoted or cut short."""
    first_line = prompt.partition("\n")[0]
    if prompt.split(maxsplit=1)[0] not in reply:
        return reply
    wanted, least = _squeezed(prompt), len(_squeezed(first_line))
    head = re.compile(r"\s*+".join(map(re.escape, wanted[: min(least, _HEAD)])))
    kept, kept_to, position = [], 0, 0
    while match := head.search(reply, position):
        start = match.start()
        gutter = reply[max(start - _LONGEST_GUTTER, 0) : start].rpartition("\n")[2]
        position, length = _follow(reply, start, wanted, gutter)
        position = max(position, match.end())
        # A model may well restate its goal, in prose or in a value.
        restated = length < least + _HEAD and "{" not in reply[start:position]
        if not restated or not (_WORD.search(reply, position) or _WORD.search(reply, 0, start)):
            # The margin goes with the echo, unless it opens reasoning or JSON.
            opens = re.search(f"{OPENING}|{{", gutter, re.IGNORECASE)
            kept.append(reply[kept_to : start if opens else start - len(gutter)])
            kept_to = position
    if kept and not _WORD.search(reply, kept_to):
        raise Unreadable(ECHOED)
    return "".join(kept) + reply[kept_to:]


def repeats_request(reply: str, prompt: str) -> bool:
    """Whether the reply holds the prompt's last line, as an echo that lost its start does."""
    return _squeezed(prompt.rpartition("\n")[2]) in _squeezed(reply)


def _follow(reply: str, start: int, wanted: str, gutter: str) -> tuple[int, int]:
    """The end of the last word that follows the prompt, and how many characters do so."""
    # What stands before the first line, such as `> ` or a time, may stand before each.
    margin = re.sub(r"\d+", r"\\d+", r"[ \t]*+".join(map(re.escape, gutter.split())))
    words = re.compile(rf"\n[ \t]*+{margin}|\\n|((?:(?!\\n)\S)++)")
    end, length = start, 0
    for match in words.finditer(reply, start):
        if word := match[1]:
            if not wanted.startswith(word[: len(wanted) - length], length):
                break
            end = match.start() + min(len(word), len(wanted) - length)
            if (length := length + len(word)) >= len(wanted):
                break
    return end, length


def _squeezed(text: str) -> str:
    """Without white space, be it written as a log writes a line break."""
    return "".join(text.replace("\\n", "").split())
