"""Reads what a tox.ini runs in its default environment."""

import os
import posixpath
import re
import shlex
from dataclasses import dataclass, field

from ..project import Project
from .files import ini

# A line for some environments only, as in `py39,lint: flake8`.
_CONDITIONAL = re.compile(r"[\w!{},.-]+: ")
_INNERMOST = re.compile(r"\{([^{}]*)\}")
_REFERENCE = re.compile(r"\{\[([^]]+)\](\w+)\}")
_UNKNOWN = "\0"


@dataclass
class ToxStep:
    line: str
    """The command as it is written in tox.ini."""
    words: list[str] | None
    """The command's words. It is None if the command needs something that only tox has."""
    may_fail: bool = False


@dataclass
class Tox:
    steps: list[ToxStep] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    folder: str = "."
    """Where the steps are run."""


def read_tox(project: Project) -> Tox:
    sections = ini(project.text("tox.ini"))
    options = sections.get("testenv", {})

    def referred_to(match: re.Match[str]) -> str:
        section, key = match.groups()
        return sections.get(section, {}).get(key, _UNKNOWN)

    def lines(*keys: str) -> list[str]:
        text = "\n".join(options.get(key, "") for key in keys)
        text = _REFERENCE.sub(referred_to, text)
        stripped = (line.strip() for line in text.replace("\\\n", " ").splitlines())
        return [line for line in stripped if line and not _CONDITIONAL.match(line)]

    tox = Tox()
    for line in lines("changedir", "change_dir"):
        folder = _substituted(line, ".", {})
        if _UNKNOWN not in folder:
            tox.folder = posixpath.normpath(folder)
    top = posixpath.relpath("/", f"/{tox.folder}")
    for line in lines("setenv", "set_env"):
        name, equals, text = (part.strip() for part in line.partition("="))
        text = _substituted(text, top, tox.env)
        if equals and name.isidentifier() and _UNKNOWN not in text:
            tox.env[name] = text
    for line in lines("commands_pre", "commands"):
        words = _words(_substituted(line.removeprefix("-"), top, tox.env))
        if words != []:
            tox.steps.append(ToxStep(line, words, may_fail=line.startswith("-")))
    return tox


def _words(text: str) -> list[str] | None:
    try:
        words = shlex.split(text, comments=True)
    except ValueError:
        return None
    kept: list[str] = []
    for word in words:
        if _UNKNOWN not in word:
            kept.append(word)
        elif word.startswith("--") and "=" in word:
            continue  # Such an option names a place in tox's own folders, and has a default.
        elif kept and kept[-1] in ("--basetemp", "--junitxml", "--junit-xml", "--cov"):
            kept.pop()
        else:
            return None
    return kept


def _substituted(text: str, top: str, env: dict[str, str]) -> str:
    known = {"toxinidir": top, "tox_root": top, "/": "/", ":": os.pathsep}
    known |= {"envpython": "python", "env_python": "python"}

    def value(match: re.Match[str]) -> str:
        kind, _, rest = match[1].partition(":")
        if kind == "posargs":
            return rest
        if kind == "tty":
            return rest.partition(":")[2]
        if kind == "env":
            name, has_default, default = rest.partition(":")
            if not has_default:
                default = _UNKNOWN
            return env.get(name, default)
        return known.get(match[1], _UNKNOWN)

    text = re.sub(r"\{env_?bin_?dir\}(?:/|\{/\})", "", text.replace("[]", "{posargs}"))
    while _INNERMOST.search(text):
        text = _INNERMOST.sub(value, text)
    return text
