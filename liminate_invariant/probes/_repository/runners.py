"""Runs the test command, whole or for some tests only, and says how each test did."""

import contextlib
import os
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..._support.calls import call
from ..._support.text import excerpt, uncoloured
from .._junit_run import Results, run_tests
from .._junit_xml import Case
from .._shared import ProbeError, ending
from .git import cache_folder
from .paths import CODE

MAX_SELECTED = 200
_TRACES = 20
# What runners list in place of the tests of a file or package that they could not run.
_STAND_INS = re.compile(r"TestMain|initializationError|.*\[(?:build|setup) failed\]")
_NO_TESTS = re.compile(r"outside any test|vitest unhandled errors|\"(?:before|after) \w+\" hook")
_GO_ERRORS = re.compile(r"^=== Errors\n(.*\.go:\d+.*)^DONE ", re.MULTILINE | re.DOTALL)
_STOPPED = re.compile(r"!! stopping after \d+ failures? !!|!! Interrupted: ")
# Parts of an id that differ in each run: an address, a random UUID, a temporary name, the time.
_FLEETING = re.compile(
    r"(?<= at )0x[0-9a-fA-F]{6,}|\b[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}"
    r"|(?<=[/\\]tmp)[a-z0-9_]{8}(?![a-z0-9_])|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d\.\d{3,}"
)
_COVERAGE = re.compile(
    r"(?i)coverage failure|required test coverage|coverage threshold|coverage for"
)


@dataclass(slots=True)
class Test:
    """One test on one tree, over all its samples there."""

    name: str
    file: str = ""
    """From the top of the work tree. Empty if the report does not show it."""
    passes: int = 0
    failures: int = 0
    expected_to_fail: bool = False
    whole: bool = False
    """Whether it stands for a file or package, whose tests the runner did not list."""
    why: str = ""

    @property
    def ran(self) -> bool:
        return bool(self.passes or self.failures)

    @property
    def passed(self) -> bool:
        return bool(self.passes) and not self.failures

    @property
    def flaky(self) -> bool:
        return bool(self.passes and self.failures)

    def absorb(self, sample: "Test") -> None:
        self.passes += sample.passes
        self.failures += sample.failures
        self.why = self.why or sample.why


@dataclass(slots=True)
class Run:
    """The tests of one tree."""

    tests: dict[str, Test] = field(default_factory=dict)
    runner: str = ""
    doubt: str = ""
    """Why it would prove nothing that no test failed."""
    stopped: bool = False
    """Whether the runner gave up at a failure, and left other tests untried."""
    coverage: bool = False
    """Whether the runner measured coverage, or complained of it."""


def is_no_test(name: str) -> bool:
    """Whether a report's entry is an error beside the tests, which goes away when it is mended."""
    return bool(_NO_TESTS.search(name))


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

    @property
    def folder(self) -> Path:
        return self.root / self.prefix

    async def run(self) -> Run:
        argv = list(self.argv)
        if self._starts("pytest", "py.test") and "--" not in argv:
            argv.append("--maxfail=0")
        with _left_as_it_was(self.report and self.folder / self.report):
            results = await run_tests(argv, report=self.report, cwd=self.folder, env=self._env())
        if results.finished.returncode < 0 or results.report.interrupted:
            raise ProbeError(f"The test run did not finish. {ending(results.finished)}")
        run: Run = await call(self._read, results)
        return run

    def _env(self) -> dict[str, str]:
        given = {**os.environ, **self.env}
        return {
            **self.env,
            # Every test must be tried, or one known failure would hide the rest.
            "PYTEST_ADDOPTS": f"{given.get('PYTEST_ADDOPTS', '')} --continue-on-collection-errors"
            " --maxfail=0",
            # Bytecode in the project could be stale, or forged.
            "PYTHONPYCACHEPREFIX": str(_bytecode()),
            "PYTHONDONTWRITEBYTECODE": "",
            "JEST_JUNIT_ADD_FILE_ATTRIBUTE": "true",
            # Or Go would answer from its memory.
            "GOFLAGS": f"{given.get('GOFLAGS', '')} -count=1".strip(),
        }

    def _starts(self, *programs: str) -> bool:
        """Whether the runner is named outright, so that more arguments would reach it."""
        words = (word for word in self.argv if " " not in word or os.path.exists(word))
        return any(
            Path(word).name.removesuffix(".js").removesuffix(".mjs") in programs for word in words
        )

    def only(self, tests: Sequence[Test], like: Run) -> "Command | None":
        """A command for these tests, and perhaps a few more. None if the runner cannot select."""
        if like.runner == "pytest":
            return self._only_pytest(tests, like)
        if len(tests) > MAX_SELECTED:
            return None
        if like.runner == "go":
            names = "|".join(sorted({test.name.partition("/")[0] for test in tests}))
            return self._with("GOFLAGS", f"-run=^({names})$")
        titles = (re.sub(r"[][\\^$.*+?(){}|/]", r"\\\g<0>", test.name) for test in tests)
        pattern = f"({'|'.join(sorted(titles))})$".replace(" > ", " (> )?")
        if self._starts("jest", "vitest") and "--" not in self.argv[2:]:
            plain = ["--coverage=false"] if like.coverage else []
            return replace(self, argv=[*self.argv, f"--testNamePattern={pattern}", *plain])
        if like.runner == "node" and "--test" in self.argv:
            at = self.argv.index("--test") + 1
            return replace(
                self, argv=[*self.argv[:at], f"--test-name-pattern={pattern}", *self.argv[at:]]
            )
        return None

    def _only_pytest(self, tests: Sequence[Test], like: Run) -> "Command | None":
        words = {test.name.partition("[")[0] for test in tests}
        if len(words) > MAX_SELECTED:
            words = {posixpath.basename(test.file) for test in tests}
        words = {max(re.findall(r"[\w.]+", word) or [""], key=len) for word in words}
        if len(words) > MAX_SELECTED or words & {"", "and", "or", "not"}:
            return None
        # A part of the tests must not overwrite the coverage of them all.
        flags = ["-k", " or ".join(sorted(words)), *(["--no-cov"] if like.coverage else [])]
        if self._starts("pytest", "py.test") and "--" not in self.argv:
            return replace(self, argv=[*self.argv, *flags])
        return self._with("PYTEST_ADDOPTS", shlex.join(flags))

    def _with(self, variable: str, more: str) -> "Command":
        given = self.env.get(variable, os.environ.get(variable, ""))
        return replace(self, env={**self.env, variable: f"{given} {more}".strip()})

    def _read(self, results: Results) -> Run:
        report, output = results.report, uncoloured(results.finished.stdout)
        run = Run(runner=report.runner, stopped=bool(_STOPPED.search(output)))
        run.coverage = bool(
            re.search(r"[-_]{3} coverage: |% Stmts", output) or _COVERAGE.search(output)
        )
        files: dict[str, str] = {}
        alike: Counter[str] = Counter()
        traces = _TRACES
        for case in report.cases:
            where = case.file or case.classname or case.name
            if where not in files:
                files[where] = self._file(case, run.runner)
            key = self._plain(case.id)
            if (steady := _FLEETING.sub("...", key)) != key:
                alike[steady] += 1
                key = f"{steady} #{alike[steady]}"
            test = run.tests[key] = self._test(case, files[where], run.runner)
            if case.failing and case.trace != case.message and (traces := traces - 1) >= 0:
                test.why += f"\n{self._plain(case.trace)}"
            # All that Node and Go report of a file that they could not load.
            if test.whole and test.failures and run.runner in ("node", "go"):
                test.why += f"\n{self._plain(ending(results.finished))}"
        for file, why in report.unloaded.items():
            path = self._found(self._plain(file).removeprefix(f"{self.origin}/{self.prefix}"))
            name = path.removeprefix(self.prefix) or file
            run.tests[name] = Test(name, path, failures=1, whole=True, why=self._plain(why))
        # An older Go leaves a package that does not compile out of the report.
        if results.finished.returncode and (errors := _GO_ERRORS.search(output)):
            why = self._plain(excerpt(errors[1].strip(), 1_500))
            run.tests["(Go packages)"] = Test("(Go packages)", failures=1, whole=True, why=why)
            run.runner = "go"
        if report.failed and not report.failing:
            run.doubt = f"Tests failed that the report does not name. {ending(results.finished)}"
        elif not report.unloaded:
            run.doubt = results.doubt()
        run.doubt = self._plain(run.doubt)
        return run

    def _test(self, case: Case, file: str, runner: str) -> Test:
        test = Test(self._plain(case.name), file, why=self._plain(case.message))
        test.passes = int(case.outcome in ("passed", "flaky"))
        test.failures = int(case.failing or case.outcome == "flaky")
        test.expected_to_fail = case.outcome == "expected failure"
        if runner == "pytest":
            test.whole = not case.classname
        elif file and test.name.endswith(posixpath.basename(file)):
            test.whole = True
            # Node lists a file that ended before its first test as one test that passed.
            if test.passes and b"node:test" in (self.root / file).read_bytes():
                test.passes = 0
        else:
            test.whole = bool(case.failing and _STAND_INS.fullmatch(case.name))
        return test

    def _file(self, case: Case, runner: str) -> str:
        if runner != "pytest":
            near = self._plain(case.name).removeprefix(f"{self.origin}/{self.prefix}")
            return self._found(case.file or (near if CODE.match(near) else ""))
        # pytest spells a path with dots, and may put classes after it.
        parts = (case.classname or case.name).split(".")
        forms = ["/".join(parts[:end]) + ".py" for end in range(len(parts), 0, -1)]
        forms.append(f"{'/'.join(parts[:-1])}.{parts[-1]}")
        return next(filter(None, map(self._found, forms)), "")

    def _found(self, path: str) -> str:
        """A runner's paths start at its own root, which may be near the folder or an argument."""
        for start in (self.prefix, "", *(f"{self.prefix}{word}/" for word in self.argv[1:])):
            near = posixpath.normpath(start + path)
            if path and not near.startswith(("/", "../")) and os.path.isfile(self.root / near):
                return near
        return ""

    def _plain(self, text: str) -> str:
        return text.replace(str(self.root), str(self.origin))


@contextlib.contextmanager
def _left_as_it_was(report: Path | str | None) -> Iterator[None]:
    """A report file in the project would otherwise count as a change of the agent's."""
    file = Path(report or "")
    old = file.read_bytes() if file.is_file() else None
    try:
        yield
    finally:
        if old is not None and (not file.is_file() or file.read_bytes() != old):
            file.write_bytes(old)
        elif old is None and file.is_file():
            file.unlink()


def _bytecode() -> Path:
    # Among the stores, so that it too is cleared away from time to time.
    return cache_folder() / "baselines" / "bytecode"


def forget_bytecode(root: Path, dependencies: Sequence[str] = ()) -> None:
    """Python takes a file for unchanged if it has the same size, and time to the second."""
    mirror = _bytecode() / root.relative_to(root.anchor)
    spared = {str(mirror / path) for path in dependencies}
    entered = []
    for folder, folders, files in os.walk(mirror):
        folders[:] = [name for name in folders if os.path.join(folder, name) not in spared]
        entered.append(folder)
        for name in files:
            Path(folder, name).unlink(missing_ok=True)
    for folder in reversed(entered):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
