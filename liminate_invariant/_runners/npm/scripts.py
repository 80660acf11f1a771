"""Follows a project's test script, to the runners that it starts and the steps around them."""

import fnmatch
import posixpath
import re
import shlex
from dataclasses import dataclass, field, replace

from ..._models.errors import InputError
from ..project import Project
from .manifest import package_json, table, workspaces

NPX = ("npx", "--no-install", "--offline")
"""Finds a program wherever it is installed: here, in a workspace's root, or above a work tree."""

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_VARIABLE = re.compile(r"[A-Za-z_]\w*=")
_PROGRAMS = ("jest", "vitest", "mocha")
_COVERAGE_TOOLS = ("c8", "nyc")
_MANAGERS = ("npm", "pnpm", "yarn")
_LAUNCHER = re.compile(r"npx(?: -[\w-]+)*|(?:npm|pnpm|yarn) exec(?: --)?|pnpm|yarn|(?:c8|nyc)\b.*|")
# These only start each workspace's own test script.
_FOR_EACH_WORKSPACE = re.compile(
    r"(?:turbo|lerna|yarn workspaces|pnpm (?:-r|--recursive))(?: run)? test$"
)
_CHANGES_SHELL = ("cd", "pushd", "export", "unset", "source", ".", "set", "if", "for", "while")


@dataclass(frozen=True)
class ScriptStep:
    """One command of a script."""

    text: str
    folder: str = ""
    """The folder of its workspace, ending in a slash. It is empty for the project's own script."""
    env: dict[str, str] = field(default_factory=dict)
    runner: str = ""
    """The name of the test runner that it starts, if any."""
    program: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    wrapper: str = ""
    """The coverage tool that the script puts around the runner, and that is left out."""

    @property
    def globs(self) -> set[str]:
        """The words that the shell expands."""
        words = re.sub(_QUOTED, "\0", self.text).split()
        return {word for word in words if "*" in word and re.fullmatch(r"[\w./*@-]+", word)}


def cannot_keep(text: str, why: str) -> InputError:
    return InputError(
        f"The step `{text}` of the test script in package.json cannot be kept: {why}. "
        "Write the test command in invariant.toml yourself."
    )


def steps_of_tests(project: Project, folder: str = "") -> list[ScriptStep]:
    """List the steps of the project's test script. There are none if it has no such script."""
    scripts = table(package_json(project, folder), "scripts")
    if "no test specified" not in str(scripts.get("test", "no test specified")):
        steps = _script(project, "test", ScriptStep("", folder), ())
    else:
        steps = []
        names = [name for name in scripts if re.search(r"^(?:test.|unit)", name)]
        for name in sorted(names, key=len):
            found = _script(project, name, ScriptStep("", folder), ())
            if _has_runner(found):
                return found
    if folder or _has_runner(steps):
        return steps
    if all(_FOR_EACH_WORKSPACE.match(step.text) for step in steps):
        members = []
        for member in workspaces(project):
            members += steps_of_tests(project, member)
        if _has_runner(members):
            return members
    return steps


def dropped_wrappers(project: Project) -> list[str]:
    """The coverage tools of the test script that the test command goes without."""
    return sorted({step.wrapper for step in steps_of_tests(project) if step.wrapper})


def _has_runner(steps: list[ScriptStep]) -> bool:
    return any(step.runner for step in steps)


def _script(
    project: Project, name: str, caller: ScriptStep, above: tuple[str, ...]
) -> list[ScriptStep]:
    """The steps of a script and its `pre` and `post` scripts. `caller` adds arguments."""
    if caller.folder + name in above:
        raise cannot_keep(caller.text, "it runs itself")
    scripts = table(package_json(project, caller.folder), "scripts")
    steps: list[ScriptStep] = []
    if name in scripts:
        for part in (f"pre{name}", name, f"post{name}"):
            text = str(scripts.get(part, ""))
            if part == name:
                text = f"{text} {shlex.join(caller.arguments)}"
            for command in _commands(text):
                step = ScriptStep(command, caller.folder, caller.env)
                steps += _follow(project, step, (*above, caller.folder + name))
    if _has_runner(steps):
        for step in steps:
            if step.text.split()[0] in _CHANGES_SHELL:
                raise cannot_keep(step.text, "it changes the shell for the steps after it")
    return steps


def _commands(script: str) -> list[str]:
    commands = []
    start = depth = 0
    for token in re.finditer(rf"{_QUOTED}|&&|[;\n(){{}}]", script):
        if token[0] in ("(", "{"):
            depth += 1
        elif token[0] in (")", "}"):
            depth -= 1
        elif token[0] in ("&&", ";", "\n") and not depth:
            commands.append(script[start : token.start()])
            start = token.end()
    commands.append(script[start:])
    return [command.strip() for command in commands if command.strip()]


def _follow(project: Project, step: ScriptStep, above: tuple[str, ...]) -> list[ScriptStep]:
    """The steps that this one expands to if it leads to a runner, and otherwise itself."""
    try:
        words = shlex.split(step.text)
    except ValueError:
        raise cannot_keep(step.text, "a quotation mark is not closed") from None
    env = dict(step.env)
    while words and (words[0] in ("cross-env", "env") or _VARIABLE.match(words[0])):
        name, is_variable, value = words.pop(0).partition("=")
        if is_variable:
            env[name] = value
    inner = replace(step, env=env)
    steps = _called_scripts(project, inner, words, above) or _runner(project, inner, words)
    if not _has_runner(steps):
        return [step]
    expands = re.search(r"[$`]", re.sub(r"'[^']*'|\\.", "", step.text))
    if expands or re.search(r"[|&<>()]", re.sub(_QUOTED, "", step.text)):
        raise cannot_keep(step.text, "it needs a shell to expand or redirect something")
    for word in words:
        if word in _COVERAGE_TOOLS:
            return [replace(one, wrapper=word) for one in steps]
    return steps


def _called_scripts(
    project: Project, step: ScriptStep, words: list[str], above: tuple[str, ...]
) -> list[ScriptStep]:
    words = _without_coverage(words)
    if not words:
        return []
    steps: list[ScriptStep] = []
    if words[0] in ("run-s", "run-p", "npm-run-all"):
        scripts = table(package_json(project, step.folder), "scripts")
        for glob in words[1:]:
            for name in fnmatch.filter(scripts, glob):
                steps += _script(project, name, step, above)
    elif words[0] in _MANAGERS or words[:2] == ["node", "--run"]:
        end = words.index("--") if "--" in words else len(words)
        folders, own = _chosen_workspaces(project, words[1:end])
        names = [word for word in own if not word.startswith("-")]
        if names and names[0] in ("run", "run-script"):
            del names[0]
        if not names:
            return []
        arguments = words[end + 1 :]
        if words[0] == "npm":
            arguments = names[1:] + arguments
        else:
            arguments = own[own.index(names[0]) + 1 :] + arguments
        for folder in folders or [step.folder]:
            caller = replace(step, folder=folder, arguments=tuple(arguments))
            steps += _script(project, names[0], caller, above)
    return steps


def _without_coverage(words: list[str]) -> list[str]:
    if words and words[0] in _COVERAGE_TOOLS:
        for at, word in enumerate(words):
            if word in _MANAGERS:
                return words[at:]
    return words


def _chosen_workspaces(project: Project, words: list[str]) -> tuple[list[str], list[str]]:
    """The folders that npm's flags choose, and the other words."""
    folders: list[str] = []
    others = []
    rest = iter(words)
    for word in rest:
        flag, _, value = word.partition("=")
        if flag in ("--workspaces", "--ws", "-ws"):
            folders += workspaces(project)
        elif flag in ("--workspace", "-w"):
            wanted = value or next(rest, "")
            for folder in workspaces(project):
                by_name = package_json(project, folder).get("name") == wanted
                if by_name or folder.startswith(f"{posixpath.normpath(wanted)}/"):
                    folders.append(folder)
        elif flag == "--include-workspace-root":
            raise cannot_keep(shlex.join(words), "it runs the root's script among the others")
        else:
            others.append(word)
    return folders, others


def _runner(project: Project, step: ScriptStep, words: list[str]) -> list[ScriptStep]:
    for at, word in enumerate(words):
        name = re.sub(r".*/_?|^_|\.[cm]?js$", "", word)
        before, arguments = words[:at], tuple(words[at + 1 :])
        env = dict(step.env)
        if word in ("node", "tsx") and _starts_node_tests(project, step, arguments):
            name = "node"
            program = ("node",) if word == "node" else (*NPX, word)
        elif name in _PROGRAMS and ("/" not in word or "node_modules/" in word):
            program = (*NPX, name)
            if "node" in before:
                start = before.index("node")
                options = before[start + 1 :]
                if options:
                    env["NODE_OPTIONS"] = " ".join([env.get("NODE_OPTIONS", ""), *options]).strip()
                before = before[:start]
        else:
            continue
        if not _LAUNCHER.fullmatch(" ".join(before)):
            raise cannot_keep(step.text, f"`{before[0]}` starts the tests in a way of its own")
        return [replace(step, env=env, runner=name, program=program, arguments=arguments)]
    return []


def _starts_node_tests(project: Project, step: ScriptStep, arguments: tuple[str, ...]) -> bool:
    """Whether `node` runs tests, by `--test` or by a script that imports `node:test`."""
    if "--test" in arguments:
        return True
    script = project.text(step.folder + arguments[-1]) if arguments else ""
    imports = re.search(r"""['"]node:test['"]""", script)
    # A script that starts the runner by itself would list none of the tests.
    return bool(imports) and not re.search(r"\brun\(", script)


def command_line(
    step: ScriptStep, words: list[str], before: list[ScriptStep], after: list[ScriptStep]
) -> list[str]:
    """Runs `words` in place of the step, between other steps."""
    expands = bool(step.globs.intersection(words))
    if not (before or after or step.folder or expands):
        return words
    # Where they can, the runner's words stay arguments, so that more can be added to select tests.
    main = '"$@"'
    if expands:
        main = " ".join(_for_shell(word, step) for word in words)
    lines = [*map(_as_npm_runs, before), _in_folder(step, main), *map(_as_npm_runs, after)]
    # The shell ignores the word after its script. A report's paths are looked for in that folder.
    shell = ["sh", "-c", " && ".join(lines), step.folder.rstrip("/") or "sh"]
    return shell if expands else [*shell, *words]


def _for_shell(word: str, step: ScriptStep) -> str:
    """A glob stays bare, so that the shell expands it as it does in the script."""
    return word if word in step.globs else shlex.quote(word)


def _as_npm_runs(step: ScriptStep) -> str:
    variables = [f"{name}={shlex.quote(value)}" for name, value in step.env.items()]
    return _in_folder(step, " ".join([*variables, *NPX, "-c", shlex.quote(step.text)]))


def _in_folder(step: ScriptStep, line: str) -> str:
    if step.folder:
        return f"(cd {shlex.quote(step.folder)} && {line})"
    return line
