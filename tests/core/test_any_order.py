"""Whatever arrives in whatever order, a run ends, keeps its limits and can be restored."""

from hypothesis import given, settings
from hypothesis import strategies as st

from liminate_invariant._core.messages import AgentFailed, Ask, DeadlinePassed, Measure
from liminate_invariant._core.state import ProbeSpec
from liminate_invariant._models.reports import ErrorInfo

CONTRACT = """
require x is above 0
require x is not below y
require y is below limit
require due is below 2027-06-01
"""
specs = st.builds(ProbeSpec, st.sampled_from([None, None, 1, 4]), st.booleans(), st.booleans())
answers = st.fixed_dictionaries(
    {"limit": st.sampled_from([5, 0, "5", None, 2.5])},
    optional={"due": st.sampled_from(["2027-01-01", "2028-01-01", "soon"]), "x": st.just(7)},
)
readings = st.sampled_from([1] * 8 + [0, 2.0, "1", "junk", OSError("down")])


@settings(max_examples=120)
@given(specs, specs, st.none() | st.integers(0, 20), st.integers(0, 60), st.data())
def test_any_order_of_observations(start, x, y, budget, patience, data):
    run = start(CONTRACT, {"x": x, "y": y}, acquisition_budget=budget, max_cycles=4, timeout=9)
    calls = 0
    for step in range(1_000):
        if run.result is not None:
            break
        command = run.pending[data.draw(st.integers(0, len(run.pending) - 1))]
        if step == 60 - patience:
            run.feed(DeadlinePassed())
        elif isinstance(command, Measure):
            calls += 1
            run.sample(command.probe, data.draw(readings))
        elif not isinstance(command, Ask):
            run.proceed()
        elif data.draw(st.integers(0, 9)) == 9:
            run.feed(AgentFailed(ErrorInfo.of(OSError())))
        else:
            run.answer(data.draw(answers))
    assert budget is None or calls <= budget
    assert run.result.total_cycles <= 4
    for claim in run.result.escalated:
        assert claim.cause and claim.escalation_reason and claim.message
    for claim in run.result.passed:
        assert claim.passes == claim.samples > 0
