"""Finds the `bail` with which a JavaScript runner was started: its limit on failures.

The reports do not show it. Mocha leaves out the tests that it did not try, and Vitest lists them as
passed.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from .modules import text_of
from .npm.manifest import parsed, scripts_started_by, scripts_started_in, table

# Jest and Mocha shorten --bail to -b, which means --build to tsc.
_FLAG = re.compile(r"(?<!\S)(--no-bail|--bail|(?<!tsc )-b\b)(?:[= ](\d+|false)\b)?")
_SETTING = re.compile(r"""(?<![\w-])bail["']?\s*[:=]\s*([^,}\n]*)""")
_COMMENT = re.compile(r"(?:^|\s)(?://|#).*|^\s*/\*(?s:.*?)\*/", re.MULTILINE)
_SETTINGS_FLAG = re.compile(r"(?:--config|(?<!\bsh )(?<!bash )(?<!\S)-c)[= ](\S+)")


def with_scripts(line: str, folder: Path, runner: str) -> str:
    """A command line, after those steps of its npm scripts that may start the runner."""
    scripts = table(parsed(text_of(folder / "package.json")) or {}, "scripts")
    started = scripts_started_by(scripts_started_in(line, scripts), scripts)
    steps = []
    for script in reversed(started.values()):
        for step in re.split(r"[;&|]", str(script)):
            # A bundler has a --bail of its own.
            if re.search(rf"{runner}|\btest\b", step):
                steps.append(step)
    return " ".join([*steps, line])


def limit_in_flags(line: str) -> int | None:
    """Read how many failures stop the runner: 0 for no limit, or None if the line does not say."""
    flags = _FLAG.findall(line)
    if not flags:
        return None
    flag, value = flags[-1]
    if flag == "--no-bail":
        return 0
    return _limit(value)


def limit_in_settings(
    line: str, folders: Sequence[Path], runner: str, globs: Sequence[str]
) -> int | None:
    """The limit in the settings that the line names or, failing that, in the nearest ones."""
    for text in _settings(line, folders, runner, globs):
        values = _SETTING.findall(_COMMENT.sub("", text))
        if values:
            limits = {_limit(value.strip()) for value in values}
            return min(limits - {0}, default=0)
    return None


def _settings(
    line: str, folders: Sequence[Path], runner: str, globs: Sequence[str]
) -> Iterator[str]:
    for name in _SETTINGS_FLAG.findall(line):
        for folder in folders:
            text = text_of(folder / name.strip("'\""))
            if text:
                yield text
                return
    for folder in folders:
        for glob in globs:
            yield from map(text_of, sorted(folder.glob(glob)))
        in_manifest = table(parsed(text_of(folder / "package.json")) or {}, runner)
        if "bail" in in_manifest:
            yield f"bail: {in_manifest['bail']}".lower()


def _limit(value: str) -> int:
    """Read a limit from a setting.

    A computed value could be anything, so it counts as the lowest limit.
    """
    if value.isdecimal():
        return int(value)
    if value in ("false", "null", "undefined"):
        return 0
    return 1
