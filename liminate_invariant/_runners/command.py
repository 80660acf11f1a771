"""A test command, with the tree that it runs in."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Command:
    """The test command, as it is run in the work tree or in one copy of it."""

    argv: Sequence[str]
    env: Mapping[str, str]
    report: str | None
    root: Path
    prefix: str
    origin: Path
    """The work tree's root. A test has the same id wherever it runs."""
    measured: Sequence[str] = ()
    """The files whose line coverage is to be measured, as paths from the top of the tree."""

    @property
    def folder(self) -> Path:
        return self.root / self.prefix

    def variable(self, name: str) -> str:
        return self.env.get(name, os.environ.get(name, ""))

    def with_words(self, *words: str) -> "Command":
        return replace(self, argv=[*self.argv, *words])

    def with_variable(self, name: str, text: str) -> "Command":
        return replace(self, env={**self.env, name: text})

    def with_options(self, variable: str, options: str) -> "Command":
        """Return the command, with these options appended to an environment variable."""
        return self.with_variable(variable, f"{self.variable(variable)} {options}".strip())

    def find(self, path: str) -> str:
        """A file that a report names, from the top of the tree. Empty if there is none.

        A runner's paths start at its own root, which may be near the folder or an argument.
        """
        path = self.plain(path).removeprefix(f"{self.origin}/{self.prefix}")
        named = [f"{self.prefix}{word}/" for word in self.argv[1:]]
        for start in (self.prefix, "", *named):
            near = posixpath.normpath(start + path)
            if path and not near.startswith(("/", "../")) and os.path.isfile(self.root / near):
                return near
        return ""

    def plain(self, text: str) -> str:
        """The text as the same run in the work tree would have given it."""
        return text.replace(str(self.root), str(self.origin))


def starts(argv: Sequence[str], *programs: str) -> bool:
    """Whether one of these programs is a word of the command, so added arguments reach it."""
    for word in argv:
        if " " in word and not os.path.exists(word):
            continue
        if Path(word).name.removesuffix(".js").removesuffix(".mjs") in programs:
            return True
    return False
