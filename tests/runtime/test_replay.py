import pytest

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

CONTRACT = "require amount is not above 100\nrequire coverage is not below 80"


@pytest.fixture(scope="module")
def result():
    agent = ScriptedAgent(
        {"amount": 150, "region": "cn"}, {"amount": 80, "region": "cn", "coverage": 99}
    )
    done = invariant.run_sync(
        CONTRACT, agent, probes={"coverage": ScriptedProbe(85, 90, loop=True)}, misreports="report"
    )
    return invariant.InvariantResult.model_validate_json(done.model_dump_json())


@pytest.mark.parametrize(
    ("contract", "converged", "first", "changes"),
    [
        (CONTRACT, True, 2, []),
        ("# moved\n" + CONTRACT, True, 2, []),
        (CONTRACT.replace("100", "200"), True, 1, [(1, 1, "stable-fail", "stable-pass")]),
        (CONTRACT.replace("100", "50"), False, None, [(2, 1, "stable-pass", "stable-fail")]),
        (
            CONTRACT.replace("80", "88"),
            False,
            None,
            [(c, 2, "stable-pass", "flaky") for c in (1, 2)],
        ),
        (
            CONTRACT + '\nforbid region is "cn"',
            False,
            None,
            [(c, 3, None, "stable-fail") for c in (1, 2)],
        ),
        ("\nrequire coverage is not below 80", True, 1, [(1, 1, "stable-fail", None)]),
        ("require amount is not above 100", True, 2, []),
    ],
)
def test_which_verdicts_change(result, contract, converged, first, changes):
    replay = invariant.replay(result, contract)
    assert replay.converged_before is True
    assert replay.converged == converged
    assert replay.first_passing_cycle == first
    assert [(c.cycle, c.line, c.before, c.after) for c in replay.changes] == changes


def test_too_few_recorded_samples_are_no_pass():
    probes = {"coverage": ScriptedProbe(85, 70, loop=True)}
    flaky = invariant.run_sync(CONTRACT, ScriptedAgent({"amount": 1}), probes=probes, max_cycles=1)
    [change] = invariant.replay(flaky, CONTRACT.replace("80", "60")).changes
    assert (change.after, change.message) == ("unknown", "Too few samples were recorded to tell.")


def test_a_run_whose_agent_was_cut_off_does_not_converge():
    cut = invariant.run_sync("require x is 1", ScriptedAgent({"x": 2}, OSError()))
    replay = invariant.replay(cut, "require x is 2")
    assert (replay.converged, replay.first_passing_cycle) == (False, 1)


def test_a_rule_that_its_probe_could_never_trip_is_refused_as_in_a_run():
    probes = {"tests": invariant.Probe(ScriptedProbe("fail"), outcomes=["pass", "fail"])}
    failed = invariant.run_sync('require tests is "pass"', ScriptedAgent({}), probes=probes)
    with pytest.raises(invariant.OptionError, match="can be only"):
        invariant.replay(failed, 'forbid tests is "failed"')
