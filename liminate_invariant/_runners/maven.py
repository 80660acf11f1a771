"""Maven, with Surefire."""

import contextlib
import posixpath
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from .base import MAX_SELECTED, Runner
from .command import Command
from .modules import module_of, modules_in
from .project import Package, Project, Tool
from .reports.junit_xml import Case, ParsedReport
from .reports.maven_text import BUILD
from .reports.running import Results
from .results import Run, Test

_REPORTS = "**/target/surefire-reports/TEST-*.xml"
# Ignoring test failures lets Maven go on to the modules that depend on a failing one.
_AFRESH = (
    "-Dmaven.test.failure.ignore=true -Dsurefire.skipAfterFailureCount=0 "
    "-Dmaven.build.cache.enabled=false -Dmaven.resources.overwrite=true"
)
# A module in which no test is selected would otherwise fail.
_MAY_MATCH_NONE = "-Dsurefire.failIfNoSpecifiedTests=false -DfailIfNoTests=false"
_CLASS = re.compile(r"[\w.$]+")
_FAULTY_TEST_FILE = re.compile(r"(/\S*/src/test/\S+?):\[\d")
_DEPENDENCIES = re.compile(rb"<(dependencies|parent|properties)>(.*?)</\1>", re.DOTALL)


class Maven(Runner):
    name = "maven"
    suffixes = (".java", ".kt", ".scala", ".groovy")

    def commands(self, project: Project) -> list[Tool]:
        if not project.has("pom.xml"):
            return []
        # No goal beyond `test` is named, so no plugin is needed that an offline machine may lack.
        program = "./mvnw" if project.has("mvnw") else "mvn"
        return [Tool("maven", [program, "--batch-mode", "--fail-at-end", "test"], report=_REPORTS)]

    def wrote(self, listing: ParsedReport) -> bool:
        schema = listing.suites[0].attributes.get("xsi:noNamespaceSchemaLocation", "")
        return "surefire" in schema or super().wrote(listing)

    def is_named_in(self, argv: Sequence[str]) -> bool:
        return bool(re.search(r"(?:^|[\s/\\])mvn[wd]?(?:\.cmd)?(?:\s|$)", " ".join(argv)))

    def source(self, project: Project) -> list[str]:
        return ["**/src/main/**", "!**/src/test/**", "!**/src/it/**"]

    def package_of(self, path: str, project: Project) -> Package | None:
        return module_of(path, project, "pom.xml")

    def changes_dependencies(self, path: str, old: bytes, new: bytes) -> bool:
        if posixpath.basename(path) != "pom.xml":
            return False
        return _dependencies(old) != _dependencies(new)

    def prepared(self, command: Command) -> Command:
        if not (self.is_named_in(command.argv) or (command.folder / "pom.xml").is_file()):
            return command
        # With its list of previous inputs deleted, the compiler rebuilds whatever the files' times
        # are.
        for module in modules_in(command.folder, "pom.xml"):
            for inputs in module.glob("target/maven-status/*/*/*/inputFiles.lst"):
                with contextlib.suppress(OSError):
                    inputs.unlink()
        return command.with_options("MAVEN_OPTS", _AFRESH)

    def select(self, command: Command, tests: Sequence[Test], like: Run) -> Command | None:
        wanted = {(test.file, test.name) for test in tests}
        found = {key: test for key, test in like.tests.items() if (test.file, test.name) in wanted}
        if not found or len(found) > MAX_SELECTED or any(test.whole for test in tests):
            return None
        names = set()
        for key, test in found.items():
            owner = key.partition("::")[0]
            if not _CLASS.fullmatch(owner):
                return None
            # Each framework has its own way to name one row of a test, so the whole class runs.
            if test.name.isidentifier():
                names.add(f"{owner}#{test.name}")
            else:
                names.add(owner)
        selected = ",".join(sorted(names))
        return command.with_options("MAVEN_OPTS", f"-Dtest={selected} {_MAY_MATCH_NONE}")

    def read(self, results: Results, command: Command) -> Run:
        run = super().read(results, command)
        folders: list[Path] = []
        for module in modules_in(command.folder, "pom.xml"):
            folders += module.glob("src/test/*/")

        @cache
        def file_of(owner: str) -> str:
            stem = owner.partition("$")[0].replace(".", "/")
            files = []
            for folder in folders:
                files += [folder / f"{stem}{suffix}" for suffix in self.suffixes]
            found = [file for file in files if file.is_file()]
            if len(found) != 1:
                return ""
            return found[0].relative_to(command.root).as_posix()

        for key, test in run.tests.items():
            owner = key.partition("::")[0]
            if _CLASS.fullmatch(owner):
                test.file = file_of(owner)
            elif key == BUILD:
                faulty = _FAULTY_TEST_FILE.search(test.why)
                if faulty:
                    test.file = command.find(faulty[1])
        return run

    def test_of(self, case: Case, file: str, command: Command) -> Test:
        test = super().test_of(case, file, command)
        # A class that cannot be set up is listed under its own name, or under none.
        test.whole |= case.failing and case.name in (BUILD, case.classname, "")
        return test

    def stands_for(self, whole: str, key: str) -> bool | None:
        owner = whole.partition("::")[0]
        return key != whole and (whole == BUILD or key.startswith((f"{owner}::", f"{owner}$")))


def _dependencies(pom: bytes) -> list[tuple[bytes, bytes]]:
    without_spaces = b"".join(pom.split())
    return _DEPENDENCIES.findall(without_spaces)
