"""Splits Rust source into items, far enough to tell its tests from its code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*)
    |[bc]?r(?P<fence>\#*)".*?"(?P=fence)
    |[bc]?"(?:[^"\\]|\\.)*+"
    |b?'(?:[^'\\]|\\.[^']*)'
    |(?:r\#|')?\w+|->|\S""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_DOC = re.compile(r"///(?!/)|/\*\*(?![*/])|//!|/\*!")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_WITH_BLOCK = ("fn", "mod", "impl", "trait", "struct", "enum", "union", "macro_rules")
_WITH_SEMICOLON = ("use", "const", "static", "type", "let")
_DEEPEST = 100


@dataclass(slots=True)
class Token:
    """A word, a mark, a literal, a doc comment, or a pair of brackets with all between them."""

    text: str
    """The token's text. For a pair of brackets, it is the opening bracket."""
    start: int
    end: int
    inner: list["Token"] = field(default_factory=list)

    def flat(self) -> str:
        """Return the token's whole text, without spaces and plain comments."""
        inside = "".join(token.flat() for token in self.inner)
        return self.text + inside + _CLOSERS.get(self.text, "")


@dataclass(slots=True)
class Item:
    """A declaration, a field or a variant. Each inner attribute or inner doc comment is one too."""

    start: int
    end: int
    attributes: list[Token] = field(default_factory=list)
    """The item's attributes and doc comments. Each token holds the whole text of one."""
    tokens: list[Token] = field(default_factory=list)
    """What follows the attributes."""

    @property
    def kind(self) -> str:
        """Its keyword, or `!` for the use of a macro. Empty for anything else."""
        words = [token.text for token in self.tokens]
        for word, following in zip(words, [*words[1:], ""], strict=False):
            qualifies = word == "const" and following in ("fn", "unsafe", "async", "extern")
            if word in (*_WITH_BLOCK, *_WITH_SEMICOLON, "!") and not qualifies:
                return word
            if word == "=":
                break
        return ""

    @property
    def name(self) -> str:
        kind = self.kind
        words = [token.text for token in self.tokens]
        if kind == "impl":
            return _implemented(words)
        if kind == "use":
            return "".join(token.flat() for token in self.tokens)
        if kind == "!":
            return words[words.index("!") - 1]
        if kind:
            words = words[words.index(kind) + 1 :]
        for word in words:
            if word not in ("pub", "(", "!", "mut"):
                return word
        return ""

    @property
    def body(self) -> Token | None:
        for token in reversed(self.tokens):
            if token.text == "{":
                return token
        return None


def _implemented(words: list[str]) -> str:
    """The trait and the type, without the generics and bounds that a fix may well change."""
    kept, depth = [], 0
    for word in words:
        if word == "where":
            break
        if word == "<":
            depth += 1
        elif word == ">":
            depth -= 1
        if depth == 0 and word.isidentifier():
            kept.append(word)
    return " ".join(kept)


def tokens_of(text: str) -> list[Token]:
    """Raises `ValueError` if brackets or comments are not closed."""
    opened = [Token("", 0, len(text))]
    at = 0
    while match := _TOKEN.search(text, at):
        start, at = match.span()
        if match[0] == "/*":
            at = _end_of_comment(text, start)
        word = text[start:at]
        if match["comment"] and not _DOC.match(word):
            continue
        if word in _CLOSERS.values():
            if word != _CLOSERS.get(opened[-1].text):
                raise ValueError("A bracket closes nothing.")
            opened.pop().end = at
            continue
        token = Token(word, start, at)
        opened[-1].inner.append(token)
        if word in _CLOSERS:
            opened.append(token)
        if len(opened) > _DEEPEST:
            raise ValueError("Brackets are nested too deep.")
    if len(opened) > 1:
        raise ValueError("A bracket is not closed.")
    return opened[0].inner


def _end_of_comment(text: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    raise ValueError("A comment is not closed.")


def items_of(tokens: list[Token]) -> list[Item]:
    items: list[Item] = []
    item = None
    for token in _with_whole_attributes(tokens):
        if item is None:
            item = Item(token.start, token.end)
            items.append(item)
        item.end = token.end
        if not item.tokens and token.text.startswith(("#[", "#![", "//", "/*")):
            item.attributes.append(token)
            ended = is_inner(token)
        else:
            item.tokens.append(token)
            ended = _ends(item, token.text)
        if ended:
            item = None
    return items


def is_inner(attribute: Token) -> bool:
    return attribute.text.startswith(("#!", "//!", "/*!"))


def _ends(item: Item, last: str) -> bool:
    if last == "{":
        return item.kind not in _WITH_SEMICOLON
    return last == ";" or (last == "," and not item.kind)


def _with_whole_attributes(tokens: list[Token]) -> Iterator[Token]:
    marks: list[Token] = []
    for token in tokens:
        spelled = "".join(mark.text for mark in marks)
        if spelled + token.text in ("#", "#!"):
            marks.append(token)
            continue
        if marks and token.text == "[":
            yield Token(spelled + token.flat(), marks[0].start, token.end)
        else:
            yield from [*marks, token]
        marks = []
    yield from marks
