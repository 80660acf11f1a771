"""Go's own runner."""

import posixpath
import re
from collections.abc import Sequence

from .._support.text import excerpt, uncoloured
from .base import MAX_SELECTED, Runner, add_output
from .command import Command
from .project import Package, Project, Tool
from .reports.running import Results
from .results import Run, Test

_GO_ERRORS = re.compile(r"^=== Errors\n(.*\.go:\d+.*)^DONE ", re.MULTILINE | re.DOTALL)


class Go(Runner):
    name = "go"
    suffixes = (".go",)

    def commands(self, project: Project) -> list[Tool]:
        if not project.has("go.mod"):
            return []
        return [Tool("go", ["sh", "-c", 'go test -json ./... > "$0"', "{report}"])]

    def is_named_in(self, argv: Sequence[str]) -> bool:
        return bool(re.search(r"\bgo test\b|\bgotestsum\b", " ".join(argv)))

    def package_of(self, path: str, project: Project) -> Package | None:
        return Package("", None)

    def changes_dependencies(self, path: str, old: bytes, new: bytes) -> bool:
        return posixpath.basename(path) in ("go.mod", "go.sum")

    def prepared(self, command: Command) -> Command:
        # Or Go would answer from its memory.
        return command.with_options("GOFLAGS", "-count=1")

    def select(self, command: Command, tests: Sequence[Test], like: Run) -> Command | None:
        if len(tests) > MAX_SELECTED or any(test.whole for test in tests):
            return None
        names = "|".join(sorted({test.name.partition("/")[0] for test in tests}))
        return command.with_options("GOFLAGS", f"-run=^({names})$")

    def read(self, results: Results, command: Command) -> Run:
        run = super().read(results, command)
        add_output(run, results, command)
        # An older Go leaves a package that does not compile out of the report.
        output = uncoloured(results.finished.stdout)
        if results.finished.returncode and (errors := _GO_ERRORS.search(output)):
            why = command.plain(excerpt(errors[1].strip(), 1_500))
            run.tests["(Go packages)"] = Test("(Go packages)", failures=1, whole=True, why=why)
        return run

    def stands_for(self, whole: str, key: str) -> bool | None:
        if "::" not in whole:
            return None
        return key != whole and key.startswith(f"{whole.partition('::')[0]}::")
