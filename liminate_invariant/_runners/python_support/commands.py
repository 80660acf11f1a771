"""Puts together the command that `init` writes: the project's own steps around its tests."""

import os
import posixpath
import re
import shlex
import shutil
from collections.abc import Callable, Sequence

from ..._models.errors import InputError
from ..project import Project, Tool
from ..tables import at, items, mapping, texts, toml
from .packaging import Distribution, distributions
from .tox import Tox, ToxStep, read_tox

PYTHON = "python" if os.name == "nt" else "python3"
_INSTALLS = re.compile(r"\b(?:pip3?|poetry|pdm|uv) (?:install|uninstall|sync)\b|\bdevelop\b")

Reporting = Callable[[list[str]], list[str] | None]
"""Makes a command write a report. It gives None for one that does not start this runner."""


def tools(project: Project, name: str, reporting: Reporting, usual: list[str]) -> list[Tool]:
    """Make a tool for each test step of tox.ini or, if it has none, one that runs `usual`."""
    tox = read_tox(project)
    if not tests_in(tox, reporting):
        variables = tox.env if tox.folder == "." else {}
        tox = Tox([ToxStep("", usual)], variables)
    tests = tests_in(tox, reporting)
    found = distributions(project)
    env = {**tox.env, "PYTHONPATH": _search_path(found, project, tox)}
    made = []
    for number, index in enumerate(tests, start=1):
        # Each needs what prepares the tests. What follows them all is run once.
        end = len(tox.steps) if index == tests[-1] else index + 1
        steps = []
        for place, step in enumerate(tox.steps[:end]):
            if place == index or place not in tests:
                steps.append(step)
        command = _command(steps, reporting, _build(found[0], project), tox.folder)
        label = name if number == 1 else f"{name}-{number}"
        made.append(Tool(label, [*_launcher(found[0], project), *command], env))
    return made


def tests_in(tox: Tox, reporting: Reporting) -> list[int]:
    """Which of the steps start this runner."""
    starts = (step.words or step.line.split() for step in tox.steps)
    return [index for index, words in enumerate(starts) if reporting(words)]


def _command(steps: Sequence[ToxStep], reporting: Reporting, build: str, folder: str) -> list[str]:
    lines = []
    if build:
        lines.append(build)
    if folder != ".":
        lines.append(shlex.join(["cd", folder]))
    for step in steps:
        if step.words is None or _INSTALLS.search(" ".join(step.words)):
            raise InputError(
                f"tox.ini runs `{step.line}`, which cannot be run outside tox.\n"
                "hint: write the test command yourself. See Settings, in the manual."
            )
        words = step.words
        if words[0] == "python":
            words = [PYTHON, *words[1:]]
        if sum("coverage" in other.line for other in steps) == 1:
            words = _without_coverage(words)
        words = reporting(words) or words
        if len(steps) == 1 and not lines:
            return words
        line = shlex.join(words).replace("{report}", "'\"$0\"'")
        if step.may_fail:
            line = f"{{ {line} || true; }}"
        lines.append(line)
    script = re.sub(r"""'(--\w+=)'"\$0"''""", r'\1"$0"', " && ".join(lines))
    return ["sh", "-c", script, "{report}"]


def _without_coverage(words: list[str]) -> list[str]:
    """Where no later step reads it, `coverage run` only costs time and leaves files behind."""
    if ["coverage", "run"] not in (words[:2], words[2:4]):
        return words
    for index in range(words.index("run") + 1, len(words)):
        if words[index] == "-m" or words[index].endswith(".py"):
            return [PYTHON, *words[index:]]
    return words


def _search_path(found: Sequence[Distribution], project: Project, tox: Tox) -> str:
    """Build a PYTHONPATH with which the tests import this tree, whether or not it is installed."""
    folders = []
    for one in found:
        folders += [one.folder + base for base in one.bases]
        if one.folder and not one.bases:
            folders.append(one.folder)
    if any(re.match(r"src/.*\.py$", path) for path in project.files):
        folders.append("src")
    paths = [posixpath.relpath(f"/{path}", f"/{tox.folder}") for path in [*folders, "."]]
    own = tox.env.get("PYTHONPATH", "").split(os.pathsep)
    searched = [path for path in [*own, *paths] if path]
    return os.pathsep.join(dict.fromkeys(searched))


def _build(own: Distribution, project: Project) -> str:
    """A line for `sh`, where $0 is the report. It installs nothing in the user's environment."""
    if not own.compiled:
        return ""
    if _builds_in_place(own):
        script = "setup.py" if project.has("setup.py") else "-c 'import setuptools as s; s.setup()'"
        return f'{PYTHON} {script} -q build_ext --inplace --force -b "$0.lib" -t "$0.build"'
    pip = "uv pip" if _uses_uv(project) else f"{PYTHON} -m pip"
    install = f'{pip} install -q --no-deps --target "$0.lib" .'
    return f'{install} && export PYTHONPATH="$0.lib:$PYTHONPATH"'


def _builds_in_place(own: Distribution) -> bool:
    return bool(own.compiled) and own.backend.partition(".")[0] in ("", "setuptools")


def _uses_uv(project: Project) -> bool:
    return bool(project.has("uv.lock") and shutil.which("uv"))


def _launcher(own: Distribution, project: Project) -> list[str]:
    """Poetry needs none, since its environment is found when the tests are run."""
    if not _uses_uv(project):
        return []
    launcher = ["uv", "run", "--frozen"]
    pyproject = toml(project.text("pyproject.toml"))
    lists = {"--group": "dependency-groups", "--extra": "project.optional-dependencies"}
    having = []
    for flag, key in lists.items():
        for name, wanted in mapping(at(pyproject, key)).items():
            if any(str(one).startswith("pytest") for one in items(wanted)):
                having.append((flag, name))
    # uv installs the group `dev` unasked.
    if having and ("--group", "dev") not in having:
        launcher += having[0]
    # uv keeps the tools of a build out of the project's environment.
    if _builds_in_place(own):
        for tool in texts(at(pyproject, "build-system.requires")) or ["setuptools"]:
            launcher += ["--with", tool]
    return launcher
