"""What the readers of code are given, and what they find."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class FileEdit:
    path: str
    """From the top of the work tree."""
    old: bytes
    """Empty for a new file."""
    new: bytes
    """Empty for a deleted file."""


@dataclass(frozen=True)
class Remark:
    """One thing that counts in `untested`, `weakened` or `fitted`."""

    path: str
    """From the top of the work tree. Empty for a test whose file is not known."""
    name: str
    """The function or the test."""
    why: str
    """The rest of a sentence that begins with the name, such as "has 1 assertion, and had 3"."""
    lines: tuple[int, ...] = ()
    """The lines of the new file that it is about, counted from 1."""


@dataclass(frozen=True)
class Splice:
    """Text in place of some bytes of a file. All splices of one file share its content."""

    content: bytes = field(repr=False)
    start: int
    end: int
    text: str

    def applied(self) -> bytes:
        return self.content[: self.start] + self.text.encode() + self.content[self.end :]


@dataclass(frozen=True)
class ChangedFunction:
    path: str
    name: str
    """With the classes and functions around it, as in `Cart.total`."""
    first: int
    last: int
    """Its lines in the new file, counted from 1."""
    must_run: frozenset[int]
    """Its changed lines that some test has to run."""
    emptied: Splice | None
    """The edit that empties this function's body. None unless it is new and needs that check."""
    is_stub: bool
    """Whether it is new and does nothing. It then counts as untested without any test being run."""
    one_liners: frozenset[int] = frozenset()
    """Those of `must_run` on which a changed body follows its head, as in `if late: fee = 5`."""


@dataclass(frozen=True)
class ListedTest:
    """A test as a runner's report lists it."""

    key: str
    """Its whole id."""
    name: str
    """The last part of that, with any parameters."""
    file: str
    """From the top of the work tree. Empty if the report does not show it."""
