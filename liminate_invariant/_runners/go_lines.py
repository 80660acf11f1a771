"""Asks `go test` for a coverage profile, and reads from it the lines that never ran."""

import itertools
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from .base import NotMeasured
from .modules import text_of

_BLOCK = re.compile(r"^(.+):(\d+)\.(\d+),(\d+)\.(\d+) [1-9]\d* (\d+)$", re.MULTILINE)
_GO_TEST = re.compile(r"(?:^|(?<=[;&|(\n])|(?<=xargs -0))\s*go test(?=\s|$)")
_NO_CODE = re.compile(rb"[\s{}]*(?://.*)?")
_FUNCTION = re.compile(r"^func\b|\bfunc\b.*\{", re.MULTILINE)

_Block = tuple[int, ...]
"""The line and column at which it starts, and those at which it ends."""


def coverage_flags(packages: Sequence[str], folder: Path, number: int = 0) -> list[str]:
    return [f"-coverprofile={folder / f'go-{number}.out'}", f"-coverpkg={','.join(packages)}"]


def with_coverage(argv: Sequence[str], packages: Sequence[str], folder: Path) -> list[str]:
    """Add coverage flags after each `go test` in `argv`, giving each its own profile file."""
    numbers = itertools.count()

    def in_script(match: re.Match[str]) -> str:
        return f"{match[0]} {shlex.join(coverage_flags(packages, folder, next(numbers)))}"

    words: list[str] = []
    for last, word in itertools.pairwise(["", *argv]):
        if word == "test" and Path(last).stem == "go":
            words += [word, *coverage_flags(packages, folder, next(numbers))]
        elif last == "-c":
            words.append(_GO_TEST.sub(in_script, word))
        else:
            words.append(word)
    return words


def unrun_in(folder: Path, root: Path, files: Mapping[str, str]) -> dict[str, list[int]]:
    """Read the profiles in `folder`, and return each file's lines that never ran.

    `files` maps the name that a profile uses for a file to its path from `root`.
    """
    profiles = [text_of(file) for file in folder.glob("go-*.out")]
    if not profiles or not all(text.startswith("mode: ") for text in profiles):
        raise NotMeasured("Go wrote no coverage profile. The test command must keep GOFLAGS.")
    # Each package's tests list every block again.
    counts: dict[str, dict[_Block, int]] = defaultdict(lambda: defaultdict(int))
    for name, *place, count in _BLOCK.findall("\n".join(profiles)):
        counts[name][tuple(map(int, place))] += int(count)
    unrun: dict[str, list[int]] = {}
    for name, path in files.items():
        is_listed = any(f"\n{name}:" in text for text in profiles)
        # Go never lists a file without functions, which has no line to run.
        if not is_listed and _FUNCTION.search(text_of(root / path)):
            continue
        source = (root / path).read_bytes().split(b"\n")
        missed: set[int] = set()
        for block, count in counts[name].items():
            if not count:
                missed.update(_code_lines(block, source))
        unrun[path] = sorted(missed)
    return unrun


def _code_lines(block: _Block, source: list[bytes]) -> Iterator[int]:
    """Yield the lines on which the block has code, and not only braces or comments.

    A block that never ran can begin at the brace of an `if` line that did run.
    """
    first, start, last, end = block
    for number, line in enumerate(source[first - 1 : last], start=first):
        if number == last:
            line = line[: end - 1]
        if number == first:
            line = line[start - 1 :]
        if not _NO_CODE.fullmatch(line):
            yield number
