import random

import pytest

from liminate_invariant._models.probing import ProbeError
from liminate_invariant._runners.reports import junit_xml
from liminate_invariant._runners.reports.tally import report_of

REPORT = """<?xml version="1.0" encoding="utf-8"?>
<testsuites><testsuite name="outer"><testsuite name="inner" failures="1">
<testcase classname="c" name="é"><failure message="m">a &lt; b</failure></testcase>
<testcase name="b"><system-out><![CDATA[<failure/>]]></system-out></testcase>
<testcase name="c"><skipped/></testcase>
</testsuite></testsuite></testsuites>"""


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "report.xml").write_bytes(data)
        return report_of([junit_xml.read_listing(tmp_path / "report.xml", tmp_path)])

    return read


@pytest.mark.parametrize(
    "data",
    [
        REPORT.encode(),
        REPORT.encode("utf-8-sig"),
        f"\n{REPORT}".replace("\n", "\r\n").encode(),
        REPORT.replace("utf-8", "utf-16").encode("utf-16"),
        REPORT.replace("utf-8", "iso-8859-1").encode("latin-1"),
    ],
    ids=["plain", "bom", "crlf", "utf-16", "latin-1"],
)
def test_a_report_reads_the_same_however_it_was_saved(read, data):
    report = read(data)
    assert report.counts == {"passed": 1, "failed": 1, "skipped": 1}
    assert [(case.id, case.message, case.trace) for case in report.failing] == [
        ("c::é", "m", "a < b")
    ]


@pytest.mark.parametrize(
    ("inside", "outcome"),
    [
        ('<testcase name="a" status="run" result="completed"/>', "passed"),
        ('<testcase name="a" status="notrun"/>', "skipped"),
        ('<testcase name="a" status="FAILED"/>', "failed"),
        ('<testcase name="a"><failure/><failure/><skipped/></testcase>', "failed"),
        ('<testcase name="a"><error/><failure/></testcase>', "error"),
        ('<x:testcase name="a"><x:failure/></x:testcase>', "failed"),
        ('<testcase name="a"><flakyFailure/><flakyError/></testcase>', "flaky"),
        ('<testcase name="a"><failure/><rerunFailure/></testcase>', "failed"),
        ('<testcase name="a"><flakyFailure/><error/><rerunError/></testcase>', "error"),
        ('<testcase name="a"><skipped type="pytest.xfail"/></testcase>', "expected failure"),
        ('<testcase name="a"><skipped type="todo"/><failure/></testcase>', "expected failure"),
        ('<error message="set-up"/>', "error"),
    ],
)
def test_a_test_counts_once_with_its_worst_outcome(read, inside, outcome):
    assert read(f"<testsuite>{inside}</testsuite>".encode()).counts == {outcome: 1}


@pytest.mark.parametrize(
    ("inside", "named"),
    [
        ('<testcase name="a" status="pending"/>', 'status="pending"'),
        ('<testcase name="a" outcome="bad"/>', "attribute outcome"),
        ('<testcase name="a"><aborted/></testcase>', "element <aborted>"),
    ],
)
def test_what_we_do_not_know_on_a_test_case_is_no_pass(read, inside, named):
    (case,) = read(f"<testsuite>{inside}</testsuite>".encode()).failing
    assert named in case.message


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b'<!DOCTYPE t [<!ENTITY a "b">]><testsuite>&a;</testsuite>', "DOCTYPE"),
        (b"<coverage/>", "starts <coverage>"),
        (b"<testsuite>" * 101, "nested"),
        (b"<testsuite/><testsuite/>", "cannot be read"),
        (b'<?xml version="1.0" encoding="nonsense"?><testsuite/>', "cannot be read"),
        (b'<?xml version="1.0" encoding="shift_jis"?><testsuite/>', "cannot be read"),
    ],
    ids=range(6),
)
def test_what_is_no_report_is_refused_with_the_reason(read, data, reason):
    with pytest.raises(ProbeError, match=reason):
        read(data)


def test_the_size_is_capped(read, monkeypatch):
    monkeypatch.setattr(junit_xml, "MAX_BYTES", 12)
    assert not read(b"<testsuite/>").counts
    with pytest.raises(ProbeError, match="larger than 12 bytes"):
        read(b"<testsuite/> ")


def test_fuzzed_reports_are_read_or_raise_our_error(read):
    pieces = [b"", b"\0", b"\xff", b"<", b'"', b"&#0;", b"&a;", b"<testcase/>", b"<error/>", b" "]
    pieces += [b"<testcase>", b"</testcase>", b"<!DOCTYPE a>", b"<!-- -->", b"<skipped/>"]
    rng = random.Random(0)
    refused = 0
    for _ in range(2_000):
        data = REPORT.encode()
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            at = rng.choice([at, data.find(b">", at) + 1])
            data = data[:at] + rng.choice(pieces) + data[at + rng.choice([0, 0, 1, 9]) :]
        try:
            report = read(data)
        except ProbeError:
            refused += 1
        else:
            assert len(report.failing) == report.counts["failed"] + report.counts["error"]
    assert 100 < refused < 1_900


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_characters_that_xml_forbids_are_spelled_out(read, encoding):
    text = "\x1b[31mred&#27;[0m \0 \x07 &#1; &#xD83D; \uffff &#233;"
    xml = f'<testsuite><testcase name="a"><failure message="{text}"/></testcase></testsuite>'
    assert read(xml.encode(encoding)).cases[0].message == r"red \x00 \x07 \x01 \ud83d \uffff é"


@pytest.mark.parametrize("runner", ["pytest", "other"])
@pytest.mark.parametrize(
    ("first", "counts"), [("", {"passed": 2}), ("<failure/>", {"passed": 1, "failed": 1})]
)
def test_namesakes_stay_two_tests(read, runner, first, counts):
    cases = f'<testcase name="a">{first}</testcase><testcase name="a"/>'
    report = read(f'<testsuite name="{runner}" tests="2">{cases}</testsuite>'.encode())
    assert (report.counts, [case.id for case in report.cases]) == (counts, ["a", "a (2)"])


def test_an_id_holds_the_file_without_the_projects_folder(read, tmp_path):
    case = f'<testcase classname="s" name="ok" file="{tmp_path}/m/a.js"/>'
    assert read(f"<testsuite>{case}</testsuite>".encode()).cases[0].id == "m/a.js::s::ok"


def test_a_java_failure_keeps_the_assertion_and_the_tests_own_frame(read):
    frames = [
        "org.junit.Assert.fail(Assert.java:89)",
        *(f"shop.Cart.step{n}(Cart.java:{n})" for n in range(40)),
        "shop.CartTest.adds(CartTest.java:12)",
        "java.base/java.lang.reflect.Method.invoke(Method.java:580)",
        *["some.other.Runner.run(Runner.java:1)"] * 60,
    ]
    trace = "\n\tat ".join(["AssertionError: wanted 3", *frames])
    case = f'<testcase classname="shop.CartTest" name="adds"><failure>{trace}</failure></testcase>'
    (failure,) = read(f"<testsuite>{case}</testsuite>".encode()).failing
    assert failure.message == "AssertionError: wanted 3"
    assert failure.trace.split("\n\tat ")[1:] == [frames[1], frames[2], frames[41]]


@pytest.mark.parametrize("classname", ["s", "run", ""])
def test_a_javascript_failure_loses_the_runners_frames(read, classname):
    frames = [
        "Object.toBe (/shop/cart.test.js:3:9)",
        "_runTest (/tools/jest-circus/build/run.js:155:3)",
        "process.processImmediate (node:internal/timers:483:21)",
    ]
    trace = "\n    at ".join(["Error: wanted 3", *frames])
    case = f'<testcase classname="{classname}" name="adds"><failure>{trace}</failure></testcase>'
    (failure,) = read(f"<testsuite>{case}</testsuite>".encode()).failing
    assert failure.trace.split("\n    at ")[1:] == frames[:1]


@pytest.mark.parametrize(("name", "expected"), [("test_a", "test_a::test_a"), (" adds", "adds")])
def test_an_id_drops_only_a_class_that_repeats_the_title(read, name, expected):
    xml = f'<testsuite><testcase classname="{name}" name="{name}"/></testsuite>'
    assert read(xml.encode()).cases[0].id == expected
