"""Other people's text, made safe and short enough to show.

A terminal or a format adds its own escaping.
"""

import re
import unicodedata
from fractions import Fraction

from .masking import masked

CUT = "[... cut ...]"
"""It stands where a part of a text is left out."""

# Controls, format characters (bidi among them), surrogates, and line and paragraph separators.
_ACTIVE = {"Cc", "Cf", "Cs", "Zl", "Zp"}
_JOINERS = "\u200c\u200d"  # Ordinary spelling in Persian, Indic scripts and emoji.
_NOT_IN_XML = "\ufffe\uffff"
# Marks and fillers that draw nothing, although they are not format characters.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\ufe00-\ufe0f\U000e0000-\U000e0fff]"
)
_TYPED = str.maketrans("‘’ʼ“”‐‒–—−", "'''\"\"-----")
_OTHER_SPACE = re.compile("[\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]")
_SEPARATORS = re.compile(r"[ _-]+")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_BETWEEN_DIGITS = re.compile(r"[ _-](?<=\d.)[ _-]*+(?=\d)")
_MINUS = re.compile(r"-(?<![^\W_]-)(?=\.?\d)")
_LOOSE_NUMERAL = re.compile(r"[+\x02]?(?:[0-9]{0,200}\.)?[0-9]{1,200}(?:e\+?[0-9]{1,2})?")
_FIRST_WORD = re.compile(r"[ _-]*[^ _-]*")
_UNUSUAL = re.compile(r"[^\n -~]")


def inert(text: str) -> str:
    """The text with whatever is invisible, or acts on what surrounds it, spelled out."""
    return _UNUSUAL.sub(_spelled, text.replace("\r\n", "\n").expandtabs(4))


def inert_line(text: str) -> str:
    return inert(text).replace("\n", "\\n")


def _spelled(match: re.Match[str]) -> str:
    character = match[0]
    active = unicodedata.category(character) in _ACTIVE and character not in _JOINERS
    if active or character in _NOT_IN_XML:
        return character.encode("unicode_escape").decode()
    return character


def same_form(text: str, *, keep_outer: bool = False) -> str:
    """The text with composed accents, plain spaces and no outer whitespace.

    A contract takes two texts that have this form in common for the same text.
    """
    if not text.isascii():
        text = _OTHER_SPACE.sub(" ", unicodedata.normalize("NFC", text))
    return text if keep_outer else text.strip()


def plain_form(text: str) -> str:
    """With ordinary letters for their wide or styled forms, and without invisible characters."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text)
    return text.translate(_dropping_invisible(text))


def loose_form(text: str) -> str:
    """Equal for near misses: as `folded_form`, and without spaces, underscores and hyphens.

    A separator between two digits counts, whichever it is, and so does a minus sign.
    """
    if text.isascii() and text.isalnum():
        return text.lower()
    # Folding leaves no control character, so two of them can stand for what is kept.
    marked = _BETWEEN_DIGITS.sub("\x01", _folded(uncoloured(text)))
    if "-" in marked:
        marked = _MINUS.sub("\x02", marked)
    return marked.replace(" ", "").replace("_", "").replace("-", "").rstrip(".。")


def near_form(text: str, *, decimals: bool = False) -> str:
    """As `loose_form`, and also equal for numerals of one whole number, such as "007" and "7.0".

    With `decimals`, so are "3.1" and "3.10", which as versions would differ.
    """
    loose = loose_form(text)
    is_plain = loose.isdigit() and loose[0] != "0"
    if is_plain or not _LOOSE_NUMERAL.fullmatch(loose):
        return loose
    number = Fraction(loose.replace("\x02", "-"))
    if number.denominator == 1:
        return str(number).replace("-", "\x02")
    # The control character keeps it apart from a text such as "15/2".
    return f"\x03{number}" if decimals else loose


def folded_form(text: str) -> str:
    """Equal for texts that differ only in case, typography, spacing, or a final full stop.

    Its words stay apart. Stores hold keys in this form, so it must not change.
    """
    return _folded(text).rstrip(".。 ")


class Searchable:
    """A text as a loose search sees it: folded, with each run of separators as one space."""

    def __init__(self, text: str) -> None:
        self.folded = _folded(text)
        self.spaced = _SEPARATORS.sub(" ", self.folded)

    def nearly_holds(self, part: "Searchable") -> bool:
        if not part.folded:
            return False
        if part.spaced not in self.spaced:
            # The part may be the whole text with a full stop added.
            return self.spaced != "" and part.spaced.rstrip(".。") == self.spaced
        # A separator at either end of the part must match exactly, or "--" would match any space.
        first = _first_word(part.folded)
        last = _first_word(part.folded[::-1])[::-1]
        return first in self.folded and last in self.folded


def _first_word(text: str) -> str:
    found = _FIRST_WORD.match(text)
    return found[0] if found else ""


def _folded(text: str) -> str:
    if text.isascii() and text.isprintable():
        return " ".join(text.lower().split())
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    unseen = _dropping_invisible(folded)
    return " ".join(unicodedata.normalize("NFC", folded.translate(_TYPED | unseen)).split())


def _dropping_invisible(text: str) -> dict[int, None]:
    """A table for `str.translate` that removes the text's invisible characters, but not spaces."""
    table: dict[int, None] = {}
    for character in set(text):
        if _invisible(character) and not character.isspace():
            table[ord(character)] = None
    return table


def _invisible(character: str) -> bool:
    return unicodedata.category(character) in _ACTIVE or bool(_BLANK.match(character))


def clip(text: str, limit: int = 300) -> str:
    text = masked(text)
    if len(text) <= limit:
        return text
    return text[: limit - 1] + "…"


def dollars(amount: float) -> str:
    if amount >= 0.1:
        return f"${amount:,.2f}"
    return f"${amount:.4f}"


def count(number: int, noun: str) -> str:
    if number == 1:
        return f"{number:,} {noun}"
    return f"{number:,} {noun}s"


_COLOUR = re.compile(
    r"\x1b\[[0-?]*+[ -/]*+[@-~]"  # Colours and cursor moves.
    r"|\x1b\][^\x07\x1b]*+(?:\x07|\x1b\\)"  # Links and window titles.
    r"|\x1b\(B|\x0f"  # The rest of what `tput sgr0` prints.
)


def excerpt(text: str, limit: int) -> str:
    """The start and the end of a text, since a log may keep its point in either."""
    text = masked(text)
    if len(text) <= limit:
        return text
    head = limit // 2
    return f"{text[:head]} {CUT} {text[head - limit :]}"


def tail(text: str, limit: int) -> str:
    text = masked(text)
    if len(text) <= limit:
        return text
    return f"{CUT} {text[-limit:]}"


def uncoloured(text: str) -> str:
    return _COLOUR.sub("", text)


# A line that was wiped, as a progress bar is, with the cursor back at its start.
_WIPED = re.compile(
    r"^.*(?:(?:\r|\x1b\[[01]?G)\x1b\[[02]?K|\x1b\[2K(?:\r|\x1b\[[01]?G))", re.MULTILINE
)
_MOVE = re.compile(r"\x1b\[(?:[\d;]*+[@A-JLMPSTXZ`abdefu]|[12]K|\?(?:1049|47)[hl])")
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x1b\x7f\x9b]|(?<=[^\r\n])\r++(?=[^\r\n])")


class Garbled(ValueError):
    """Its text says what is wrong with a command's output, as the rest of a sentence."""


def as_shown(output: str, *, keep_controls: bool = False) -> str:
    """A command's output as a terminal would leave it, where that is beyond doubt.

    A garbled, coloured or overwritten "red" would pass a rule that forbids "red".
    """
    if "\ufffd" in output or "\0" in output:
        raise Garbled("is not UTF-8 text")
    output = _WIPED.sub("", output)
    text = uncoloured(output).rstrip(" \t\r\n")
    control = _MOVE.search(output)
    if control is None and not keep_controls:
        control = _CONTROL.search(text)
    if control:
        raise Garbled(f"holds the control code {control[0]!r}, which may change what it shows")
    return text


# GitHub takes `::` at the start of a line, where wrapping may put any of its commands. The older
# form, which Azure Pipelines and TeamCity share, counts anywhere.
_CI_COMMAND = re.compile(
    r"^[^\S\n]*+::|##(?=(?:vso|teamcity)?\[)"
    r"|::(?=(?:error|warning|notice|debug|(?:end)?group|echo|(?:add|remove|set|save|stop)-\w++)"
    r"(?:::| ))",
    re.MULTILINE | re.IGNORECASE,
)


def no_ci_commands(text: str) -> str:
    """The text with a backslash in whatever a CI service would obey in its log."""
    return _CI_COMMAND.sub(lambda match: f"{match[0][:-1]}\\{match[0][-1]}", text)


def no_ci_commands_in_json(text: str) -> str:
    """The same data. No line of JSON starts with a colon, and `#` is only found in a string."""
    return text.replace("##", "#\\u0023")


def one_line(text: str, limit: int = 160) -> str:
    line = " ".join(part.strip() for part in masked(text).split("\n"))
    if len(line) <= limit:
        return line
    return line[: limit - 3] + "..."


def words_of_name(name: str) -> list[str]:
    """The words of a name such as `cancel_order` or `cancelOrder`, in lower case."""
    return [word.lower() for word in _NAME_WORD.findall(name)]
