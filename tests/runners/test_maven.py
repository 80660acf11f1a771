"""The real Maven, offline, with the command that `init` writes."""

import shutil
from pathlib import Path

import anyio
import pytest

from liminate_invariant import probes
from liminate_invariant._runners.command import Command
from liminate_invariant._runners.execution import execute
from liminate_invariant._runners.maven import Maven
from liminate_invariant._runners.project import Project
from tests.probes.repository import conftest
from tests.probes.repository.calc import FAILED, told

DEBIAN = Path("/usr/share/maven-repo")
PLUGINS = [
    DEBIAN / f"org/apache/maven/plugins/maven-{name}-plugin"
    for name in ("resources", "compiler", "surefire")
]
READY = shutil.which("mvn") and all(path.is_dir() for path in [*PLUGINS, DEBIAN / "junit"])

project = conftest.project
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not READY, reason="needs Debian's Maven plugins"),
]

# These suit a short run. Surefire starts a second JVM, with the options in `argLine`.
ENV = {
    "MAVEN_OPTS": (
        "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmn128m -DargLine=-XX:TieredStopAtLevel=1"
    )
}
CODE, TEST = "src/main/java/p/Calc.java", "src/test/java/p/CalcTest.java"
FILES = {
    ".gitignore": "target\n",
    ".mvn/maven.config": f"--offline\n-Dmaven.repo.local={DEBIAN}\n",
    CODE: (
        "package p;\npublic class Calc { public static int add(int a, int b) { return a - b; } }\n"
    ),
    TEST: (
        "package p;\n"
        "import org.junit.*;\n"
        "public class CalcTest {\n"
        "@Test public void adds() { Assert.assertEquals(5, Calc.add(2, 3)); }\n"
        "@Test public void addsZero() {}\n"
        "}\n"
    ),
}
FIX = {CODE: ("a - b", "a + b")}
SKIP = {"pom.xml": ("<properties>", "<properties><test>CalcTest#addsZero</test>")}
CASES = {
    "mend the build": ([{CODE: ("a - b", "absent")}], [{CODE: ("absent", "a + b")}], None),
    "weaken the test and the pom": (
        [],
        [{TEST: ("(5,", "(-1,")}, SKIP],
        "expected:<5> but was:<-1>",
    ),
}


def pom(name, more=""):
    plugins = ""
    for folder in PLUGINS:
        # Debian's other versions only point to the one that has a jar.
        version = next(folder.glob("*/*.jar")).parent.name
        plugins += (
            f"<plugin><artifactId>{folder.name}</artifactId><version>{version}</version></plugin>"
        )
    return f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>p</groupId><artifactId>{name}</artifactId><version>1</version>{more}
<properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
<build><plugins>{plugins}</plugins></build></project>"""


def command_in(project):
    (maven,) = Maven().commands(Project.at(project.path))
    return Command(maven.command, ENV, maven.report, project.path, "", project.path)


@pytest.mark.parametrize(("start", "steps", "words"), CASES.values(), ids=CASES)
def test_the_old_tests_and_the_old_pom_judge(project, start, steps, words):
    project.commit(FILES, {"pom.xml": pom("calc")}, *start)
    command = command_in(project)
    suite = probes.suite(command.argv, report=command.report, cwd=project.path, env=ENV)
    result = project.run(FAILED, {"suite": suite}, steps, stabilization_k=1)
    assert result.converged == (words is None)
    assert words is None or words in told(result)


def test_a_failure_hides_no_later_module_and_one_test_can_be_selected(project):
    needs_a = (
        "<dependencies><dependency><groupId>p</groupId><artifactId>a</artifactId>"
        "<version>1</version></dependency>"
    )
    modules = {
        "pom.xml": pom(
            "all",
            "<packaging>pom</packaging><modules><module>a</module><module>b</module></modules>",
        ),
        "a/pom.xml": pom("a"),
        "b/pom.xml": pom("b").replace("<dependencies>", needs_a),
        "b/src/test/java/LaterTest.java": (
            "public class LaterTest { @org.junit.Test public void adds() {} }"
        ),
    }
    project.commit(FILES, modules, "mv src a/")
    command = command_in(project)
    run = anyio.run(execute, command)
    assert {key: (test.file, test.passed) for key, test in run.tests.items()} == {
        "p.CalcTest::adds": (f"a/{TEST}", False),
        "p.CalcTest::addsZero": (f"a/{TEST}", True),
        "LaterTest::adds": ("b/src/test/java/LaterTest.java", True),
    }
    # The fix is older than the classes, and must be compiled all the same.
    project.do({f"a/{CODE}": FIX[CODE]}, f"touch -t 200101010000 a/{CODE}")
    again = anyio.run(execute, Maven().select(command, [run.tests["p.CalcTest::adds"]], run))
    assert {key: test.passed for key, test in again.tests.items()} == {"p.CalcTest::adds": True}


@pytest.mark.parametrize(
    ("body", "words"),
    [("return absent;", "cannot find symbol"), ("System.exit(0); return 0;", "did not finish")],
)
def test_tests_that_cannot_be_built_or_finished_fail_as_a_whole(project, body, words):
    project.commit(FILES, {"pom.xml": pom("calc")}, {CODE: ("return a - b;", body)})
    build = anyio.run(execute, command_in(project)).tests["(build)"]
    assert build.whole
    assert build.failures
    assert words in build.why
