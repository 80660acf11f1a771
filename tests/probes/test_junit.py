from xml.etree.ElementTree import fromstring

import anyio
import pytest
from rich.console import Console

import liminate_invariant as invariant
from liminate_invariant import probes
from liminate_invariant._models.errors import InvariantError, OptionError
from liminate_invariant._reports.run import describe_run
from liminate_invariant._reports.terminal import show
from liminate_invariant._reports.writers import to_html, to_junit, to_markdown

pytestmark = pytest.mark.slow
GOOD = '<testsuite><testcase name="a"/></testsuite>'
PASSING = "def test_a(): pass\n"
MIXED = """
@pytest.fixture
def broken(): raise OSError("no database")
def test_passes(): pass
def test_fails(): assert 1 + 1 == 3
def test_errs(broken): pass
def test_skips(): pytest.skip()
@pytest.mark.xfail
def test_xfails(): assert False
"""


def sample(probe):
    return anyio.run(probe.fn)


def writing(xml, then="true"):
    return probes.junit(["sh", "-c", f'printf %s "$0" > "$1"; {then}', xml, "{report}"])


def test_a_passing_run(suite_of):
    reading = sample(suite_of(PASSING))
    assert reading.value == {
        "tests": 1,
        "passed": 1,
        "failed": 0,
        "errors": 0,
        "skipped": 0,
        "flaky": 0,
    }
    assert (reading.detail, reading.failing) == (None, ())


def test_a_mixed_run_is_counted_and_its_failures_are_named(suite_of):
    reading = sample(suite_of(MIXED, "--color=yes"))
    assert reading.value == {
        "tests": 5,
        "passed": 1,
        "failed": 2,
        "errors": 1,
        "skipped": 2,
        "flaky": 0,
    }
    assert reading.failing == ("test_it::test_fails", "test_it::test_errs")
    assert "test_it::test_fails: assert (1 + 1) == 3" in reading.detail
    assert "no database" in reading.detail
    assert "test_passes" not in reading.detail


def test_a_suite_that_cannot_be_imported_has_failed(suite_of):
    reading = sample(suite_of("import absent_module"))
    assert (reading.value["failed"], reading.value["passed"]) == (1, 0)
    assert "absent_module" in reading.detail


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("", "No test was run"),
        ("def test_a(): pytest.skip()", "Every test was skipped"),
        (PASSING + "def test_b(): os._exit(0)", "no test report"),
        (PASSING + "def test_b(): os.kill(os.getpid(), 9)", "signal 9"),
        (PASSING + "def test_b(): raise KeyboardInterrupt", "did not finish"),
        (PASSING + "def test_b(): pytest.exit('enough', returncode=0)", "did not finish"),
        ("def test_a(): assert 0\ndef test_b(): pytest.exit('enough')", "did not finish"),
    ],
)
def test_a_run_that_proves_nothing_is_an_error(suite_of, source, reason):
    with pytest.raises(InvariantError, match=reason):
        sample(suite_of(source))


@pytest.mark.parametrize(
    ("xml", "then", "reason"),
    [
        (GOOD, "exit 1", "lists no failing test"),
        (GOOD, "kill -KILL $$", "did not finish"),
        (GOOD[:-5], "true", "cannot be read as XML"),
        ("", "true", "cannot be read as XML"),
        ('<testsuite errors="1"><testcase name="a"/></testsuite>', "true", "totals count"),
        ('<testsuite tests="9" failures="0"/>', "true", "No test was run"),
    ],
)
def test_a_report_that_cannot_be_believed_is_an_error(xml, then, reason):
    with pytest.raises(InvariantError, match=reason):
        sample(writing(xml, then))


def test_a_failure_counts_even_if_the_command_exits_with_zero():
    xml = '<testsuite failures="0"><testcase name="a"><failure/></testcase></testsuite>'
    assert sample(writing(xml)).value["failed"] == 1


def test_a_long_list_of_failures_is_cut_but_counted():
    cases = "".join(f'<testcase name="t{n}"><failure message="no"/></testcase>' for n in range(900))
    reading = sample(writing(f"<testsuite>{cases}</testsuite>"))
    assert reading.value["failed"] == len(reading.failing) == 900
    assert reading.detail.endswith("more.")
    assert len(reading.detail) < 4_000


@pytest.mark.parametrize(
    "stale",
    [
        GOOD.encode(),
        GOOD.encode("utf-16"),
        f"<?xml version='1.0'?>\n<!-- x -->{GOOD}".encode(),
        GOOD[:20].encode(),
        b"",
    ],
)
def test_a_stale_report_is_never_read(tmp_path, stale):
    (tmp_path / "out.xml").write_bytes(stale)
    with pytest.raises(InvariantError, match="wrote no test report"):
        sample(probes.junit(["true"], report="out.xml", cwd=tmp_path))


@pytest.mark.parametrize("report", [None, "out.xml"])
def test_one_samples_report_does_not_serve_the_next(tmp_path, report):
    once = ["sh", "-c", 'mkdir ran && printf %s "$0" > "$1"; true', GOOD, "{report}"]
    probe = probes.junit(once, report=report, cwd=tmp_path)
    assert sample(probe).value["passed"] == 1
    with pytest.raises(InvariantError, match="wrote no test report"):
        sample(probe)


@pytest.mark.parametrize(
    "text",
    [
        "notes",
        '<?xml version="1.0"?><phpunit><testsuites><testsuite name="a"/></testsuites></phpunit>',
        f"EXAMPLE = {GOOD!r}",
    ],
)
def test_a_slip_in_report_costs_no_file(tmp_path, text):
    path = tmp_path / "precious"
    path.write_text(text)
    with pytest.raises(InvariantError, match="left alone"):
        sample(probes.junit(["true"], report=path))
    assert path.read_text() == text


def test_report_must_be_a_file_and_must_be_given(tmp_path):
    with pytest.raises(InvariantError, match="must name a file"):
        sample(probes.junit(["true"], report="/dev/null"))
    with pytest.raises(OptionError, match="--junitxml"):
        probes.junit(["pytest"])


def test_a_test_with_an_empty_name_is_a_test():
    assert sample(writing(GOOD.replace('"a"', '""'))).value["passed"] == 1


@pytest.mark.parametrize("report", ["out", "out/*", "**/TEST-*.xml", "o*"])
def test_of_many_reports_only_this_runs_count_and_none_is_removed(tmp_path, report):
    project = tmp_path / "a [project]"
    (project / "out").mkdir(parents=True)
    old = {"TEST-old.xml": GOOD, "notes.xml": "<notes", "TEST-a.xml": GOOD + "\n"}
    for name, text in old.items():
        (project / "out" / name).write_text(text)
    script = """mkdir ran || exit 0; cd out; mkdir deep; echo log > a.txt; echo '<sum/>' > sum.xml
        printf %s "$0" > TEST-a.xml; printf %s "$0" > deep/TEST-b.xml"""
    probe = probes.junit(["sh", "-c", script, GOOD], report=report, cwd=project)
    assert sample(probe).value["passed"] == 2
    with pytest.raises(InvariantError, match="before the run are not counted"):
        sample(probe)
    assert all((project / "out" / name).exists() for name in old)


def test_one_damaged_report_among_many_is_an_error(tmp_path):
    script = 'mkdir out; printf %s "$0" > out/a.xml; : > out/b.xml'
    with pytest.raises(InvariantError, match=r"b\.xml: .* cannot be read"):
        sample(probes.junit(["sh", "-c", script, GOOD], report="out", cwd=tmp_path))


def test_the_result_and_every_report_name_a_flaky_test():
    xml = '<testsuite><testcase name="wobbly"><flakyFailure/></testcase></testsuite>'
    probe = invariant.Probe(writing(xml), samples=1)
    rule = "require failed of suite is equal to 0"
    result = invariant.run_sync(rule, lambda task: {}, probes={"suite": probe})
    assert (result.converged, result.claims[0].flaky) == (False, ["wobbly"])
    document, console = describe_run(result), Console(record=True)
    show(console, describe_run(result))
    for text in (
        to_html(document),
        to_markdown(document),
        to_junit(document),
        console.export_text(),
    ):
        assert "wobbly" in text
    assert all("time" in e.attrib for e in fromstring(to_junit(document)).iter() if "test" in e.tag)
