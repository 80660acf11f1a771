"""Ordinary sizes are judged. What is past a limit never passes, and is not the agent's failure."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import liminate_invariant as invariant
from liminate_invariant import Contract
from liminate_invariant.testing import ScriptedAgent

GROUND = "ground will not stabilize"
KNOWN = [f"doc-{number}" for number in range(10_000)]
CITED = KNOWN[::10]
EACH_IS_KNOWN = "require each id in cited known includes id"
HEAVY = "each xs require top is not above highest of xs"
LONG = [1] * 5_000
TOO_LONG = ["t" * 1_000_000] * 33


def table(rows):
    return [{f"column{column}": row for column in range(10)} for row in range(rows)]


@pytest.mark.parametrize(
    ("contract", "answer", "trusted"),
    [
        (EACH_IS_KNOWN, {"cited": CITED}, {"known": KNOWN}),
        (EACH_IS_KNOWN, {"cited": list(map(str, range(1_000)))}, {"known": list(range(10_000))}),
        (
            "require each id in cited ids of library includes id",
            {"cited": CITED},
            {"library": {"ids": KNOWN}},
        ),
        (
            "require each quote in quotes known includes source of quote",
            {"quotes": [{"source": one} for one in CITED]},
            {"known": KNOWN},
        ),
    ],
    ids=["texts", "numerals", "a field", "records"],
)
def test_a_thousand_ids_are_found_among_ten_thousand(contract, answer, trusted):
    assert invariant.run_sync(contract, lambda task: answer, given=trusted, max_cycles=1).converged


@pytest.mark.parametrize("stray", ["doc-10000", "DOC-7"])
def test_one_stray_among_a_thousand_ids_is_named(stray):
    verdict = Contract(EACH_IS_KNOWN).check({"cited": [*CITED, stray], "known": KNOWN})
    assert f'cited[1000] (item 1001) is "{stray}"' in verdict.failures[0]["message"]


def test_a_near_miss_of_one_among_ten_thousand_banned_ids_fails():
    contract = Contract("require each id in cited banned not includes id")
    others = [f"other-{number}" for number in range(1_000)]
    assert contract.check({"cited": others, "banned": KNOWN})
    [failure] = contract.check({"cited": [*others, "DOC_7"], "banned": KNOWN}).failures
    assert failure["status"] == "REQUIREMENT_NOT_MET"


MEMBERS = st.sampled_from(
    ["a-b", "A B", "ab", "é", "e\u0301", "É", "7", "07", 7, 7.0, 0.5, True, "True", "2026-01-02"]
)


@settings(max_examples=150, deadline=None)
@given(
    test=st.sampled_from(["includes", "not includes"]),
    sought=MEMBERS,
    members=st.lists(MEMBERS, max_size=3),
)
def test_a_search_in_a_walk_agrees_with_a_single_search(test, sought, members):
    single = Contract(f"require known {test} one", inputs=["one"])
    walk = Contract(f"require each id in cited known {test} id")
    expected = bool(single.check({"one": sought, "known": members}))
    assert bool(walk.check({"cited": [sought], "known": members})) == expected


def test_a_list_is_searched_as_it_stands_after_a_change():
    rule = "require each id in cited known includes id"
    contract = Contract(f'{rule}\nremove "a" from known\n{rule}')
    failures = contract.check({"cited": ["a"], "known": ["a", "b"]}).failures
    assert [failure["line"] for failure in failures] == [3]


@pytest.mark.parametrize("source", ["given", "probe", "command", "answer"])
def test_a_table_of_ten_thousand_rows_is_read(source, tmp_path):
    rows, answer, options = table(10_000), {}, {}
    if source == "given":
        options["given"] = {"rows": rows}
    elif source == "probe":
        options["probes"] = {"rows": invariant.Probe(lambda: rows, samples=1)}
    elif source == "command":
        (tmp_path / "rows.json").write_text(json.dumps(rows))
        argv = [sys.executable, "-c", "print(open('rows.json').read())"]
        probe = invariant.probes.output(argv, json=True, cwd=tmp_path, samples=1)
        options["probes"] = {"rows": probe}
    else:
        answer["rows"] = rows
    contract = "require total is equal to sum column3 of rows"
    answer["total"] = sum(range(10_000))
    assert invariant.run_sync(contract, lambda task: answer, max_cycles=1, **options).converged


@pytest.mark.parametrize("probes", [{}, {"x": lambda: 1}], ids=["read", "unread"])
def test_an_oversized_answer_is_sent_back_with_its_limit(probes):
    oversized = {"x": 1} | dict.fromkeys("abcde", "t" * 3_900_000)
    result = invariant.run_sync("require x is 1", ScriptedAgent(oversized, {"x": 1}), probes=probes)
    assert (result.converged, result.total_cycles) == (True, 2)
    assert "16,000,000 characters" in result.history[0].failures[0]["message"]


def test_a_given_value_past_the_limit_stops_the_run_before_it_starts():
    asked = []
    with pytest.raises(invariant.OptionError, match="32,000,000 characters"):
        invariant.run_sync('require xs includes "t"', asked.append, given={"xs": TOO_LONG})
    assert not asked


def assert_is_the_grounds(result, cause):
    assert (result.converged, result.total_cycles) == (False, 1)
    assert {(claim.escalation_reason, claim.cause) for claim in result.claims} == {(GROUND, cause)}
    assert not result.history[0].failures


def test_a_probes_value_past_the_limit_is_the_grounds(tmp_path):
    probe = invariant.Probe(lambda: TOO_LONG, folder=tmp_path)
    result = invariant.run_sync('require xs includes "t"', lambda task: {}, probes={"xs": probe})
    assert_is_the_grounds(result, "probe_error")


def test_a_commands_output_past_the_limit_is_the_grounds(tmp_path):
    probe = invariant.probes.output([sys.executable, "-c", "print('t' * 33_000_000)"], cwd=tmp_path)
    result = invariant.run_sync('require x is "t"', lambda task: {}, probes={"x": probe})
    assert_is_the_grounds(result, "probe_error")


def test_a_test_report_past_the_limit_is_the_grounds(tmp_path):
    code = "file = open('report.xml', 'w'); file.write('<testsuite>'); file.truncate(65_000_000)"
    probe = invariant.probes.junit([sys.executable, "-c", code], report="report.xml", cwd=tmp_path)
    contract = "require failed of tests is 0"
    result = invariant.run_sync(contract, lambda task: {}, probes={"tests": probe})
    assert_is_the_grounds(result, "probe_error")
    assert "64,000,000 bytes" in result.claims[0].message


@pytest.mark.parametrize(
    "options",
    [
        {"given": {"xs": LONG}},
        {"given": {"xs": invariant.Hidden(LONG)}},
        {"probes": {"xs": lambda: LONG}},
        {"given": {"xs": LONG}, "checks": {"fine": lambda answer: True}},
    ],
    ids=["given", "hidden", "probe", "with a check"],
)
def test_too_much_work_is_not_the_agents_failure(options):
    contract = Contract(HEAVY, inputs=["top"])
    result = invariant.run_sync(contract, lambda task: {"top": 1}, **options)
    assert_is_the_grounds(result, "too_much_work")
    assert "10,000,000 visits" in result.claims[0].message


def test_the_agent_mends_other_claims_and_hears_nothing_of_the_heavy_one():
    contract = Contract(f"{HEAVY}\nrequire x is 1", inputs=["top"])
    agent = ScriptedAgent({"top": 1, "x": 2}, {"top": 1, "x": 1})
    result = invariant.run_sync(contract, agent, given={"xs": LONG})
    assert [failure["line"] for failure in result.history[0].failures] == [2]
    assert [claim.status for claim in result.claims] == ["escalated", "corrected"]
    assert not result.claims[0].corrections


def test_a_contradiction_is_found_among_a_thousand_unrelated_rules(tmp_path):
    rules = [f'forbid field-{number} is "closed"' for number in range(1_000)]
    (tmp_path / "rules.limn").write_text("\n".join([*rules, 'require field-7 is "closed"']))
    argv = [sys.executable, "-m", "liminate_invariant", "check", "rules.limn", "--json"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True)
    assert json.loads(done.stdout)["conflict"] == [8, 1_001]
