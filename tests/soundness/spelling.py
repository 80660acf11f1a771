"""Which texts an author takes to be the same, or nearly so. It imports nothing of the product."""

import functools
import re
import unicodedata

DASHES = str.maketrans("‐‒–—−‘’“”", "-----''\"\"")
GAP = r"[\s_-]+"


@functools.lru_cache(10_000)
def ordinary(text):
    """One spelling for all the ordinary variants of a text, with its outer whitespace kept."""
    composed = unicodedata.normalize("NFC", text)
    return "".join(" " if unicodedata.category(c) == "Zs" else c for c in composed)


@functools.lru_cache(10_000)
def folded(text):
    return visible(unicodedata.normalize("NFKC", text).casefold().translate(DASHES))


def visible(text):
    return "".join(c for c in text if unicodedata.category(c) != "Cf")


def has_loosely(whole, part):
    """Whether a part is there once both are folded, with any separators between its words.

    A separator at its end joins no words, so it is sought as it is: "--" is not in every space.
    """
    sought = folded(part).strip()
    if not sought:  # It is all invisible, and would be found in every text.
        return part in whole
    words = re.split(rf"(?<=[^\s_-]){GAP}(?=[^\s_-])", sought)
    return bool(re.search(GAP.join(map(re.escape, words)), folded(whole)))


@functools.lru_cache(10_000)
def loosely(text, digits_count=True):
    """Equal for a text and its near misses."""
    text = folded(text).strip().rstrip(".")
    if digits_count:
        text = re.sub(rf"(?<=\d){GAP}(?=\d)", "<gap>", text)
        text = re.sub(r"^-(?=\d)", "<minus>", text)
    return re.sub(GAP, "", text)


def covers(pattern, text):
    return bool(re.fullmatch(in_python(pattern), text, re.ASCII))


def occurs(pattern, text):
    """Whether a pattern is found anywhere, in any case, and behind wide or invisible letters."""
    # RE2 keeps its classes to ASCII, and still ignores the case of other letters.
    pattern = re.sub(r"\\[wd]", lambda found: f"(?a:{found[0]})", in_python(pattern))
    spellings = (text, visible(unicodedata.normalize("NFKC", text)))
    return any(re.search(pattern, one, re.IGNORECASE | re.DOTALL) for one in spellings)


def in_python(pattern):
    """RE2's `$` is Python's `\\Z`, and Python turns a flag off only inside a group."""
    pattern = pattern.replace("$", r"\Z")
    if pattern.startswith("(?-i)"):
        return f"(?-i:{pattern.removeprefix('(?-i)')})"
    return pattern
