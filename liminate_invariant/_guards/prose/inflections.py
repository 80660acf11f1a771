"""The forms of English words."""

import re
from functools import lru_cache
from itertools import product

# A stemmer knows only regular endings. These irregular verbs name a tool's work, or begin a clause
# about what was not touched, as in "I cancelled A1 and kept B2".
_IRREGULAR = {
    "bring": ("brought",),
    "build": ("built",),
    "buy": ("bought",),
    "choose": ("chose", "chosen"),
    "do": ("did", "done"),
    "draw": ("drew", "drawn"),
    "find": ("found",),
    "freeze": ("froze", "frozen"),
    "give": ("gave", "given"),
    "go": ("went", "gone"),
    "hide": ("hid", "hidden"),
    "hold": ("held",),
    "keep": ("kept",),
    "leave": ("left",),
    "lend": ("lent",),
    "lose": ("lost",),
    "make": ("made",),
    "pay": ("paid",),
    "run": ("ran",),
    "see": ("saw", "seen"),
    "sell": ("sold",),
    "send": ("sent",),
    "spend": ("spent",),
    "take": ("took", "taken"),
    "tell": ("told",),
    "write": ("wrote", "written"),
}
_PREFIXES = ("", "re", "un", "pre", "over", "with")


def _verbs_by_past_form() -> dict[str, str]:
    verbs = {}
    for verb, forms in _IRREGULAR.items():
        for form, prefix in product(forms, _PREFIXES):
            verbs[prefix + form] = prefix + verb
    del verbs["present"]  # It is no past of "presend".
    return verbs


_VERB_OF = _verbs_by_past_form()
_SAME_IN_THE_PAST = frozenset(("set", "reset", "put", "cut", "shut", "split", "quit", "broadcast"))
_NOT_PAST = frozenset(("need", "speed", "proceed", "exceed", "succeed", "indeed", "feed", "embed"))
# These give a noun or a British spelling the stem of its verb: "modification" becomes "modify".
_RESPELLINGS = tuple(
    (re.compile(ending), replacement)
    for ending, replacement in (
        (r"(?<=\w{3})([iy])s(e|es|ed|ing|ations?)$", r"\1z\2"),
        (r"(?<=\w{3})our(s|ed|ing)?$", "or"),
        (r"(?<=\w{3})ence(s?)$", r"ense\1"),
        (r"(?<=\w{3})ments?$", ""),
        (r"ifications?$", "ify"),
        (r"plications?$", "ply"),
        (r"scriptions?$", "scribe"),
        (r"missions?$", "mit"),
        (r"(?<=[ep]en)sions?$", "d"),
        (r"(?<=ver)(?:y|ies)$", ""),
        (r"(?<=regist)rations?$", "er"),
        (r"(?<=draw)als?$", ""),
        (r"(?<=ful)fill(?:s|ed|ing)?$", "fil"),
        (r"^despatch", "dispatch"),
    )
)
_LONGEST_WORD = 30


@lru_cache(8192)
def stem(word: str) -> str:
    """What the forms of a word in lower case share, such as `pay`, `paid` and `payment`."""
    if len(word) > _LONGEST_WORD or not word.isalpha():
        return word
    if word.endswith(("able", "ible", "ability")) and not word.endswith(("enable", "disable")):
        return word  # What is refundable has not been refunded.
    # Most programs never need it, and it loads every language.
    import snowballstemmer  # type: ignore[import-untyped]

    word = _VERB_OF.get(word, word)
    for ending, replacement in _RESPELLINGS:
        word = ending.sub(replacement, word)
    # A stemmer keeps its word in itself, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word))


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


@lru_cache(32)
def stems(words: str) -> frozenset[str]:
    return frozenset(map(stem, words.split()))


def is_past(word: str) -> bool:
    """Whether a word in lower case may be a past tense or a past participle."""
    if word in _VERB_OF or word in _SAME_IN_THE_PAST:
        return True
    return len(word) > 3 and word.endswith("ed") and word not in _NOT_PAST


def past_forms(verb: str) -> tuple[str, ...]:
    """Guesses at how the verb's past is spelt. Some of the guesses are not words."""
    return _IRREGULAR.get(verb) or (
        verb + "d",
        verb + "ed",
        verb + verb[-1] + "ed",
        verb[:-1] + "ied",
    )
