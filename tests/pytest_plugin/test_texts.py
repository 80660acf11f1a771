"""A session adds up the evidence of one text of the rules only."""

import pytest

pytest_plugins = ["pytester"]

RULES = """
import liminate_invariant as invariant
from liminate_coverage import Bound, Edge, Graph, Node

TODAY, OLD = "require amount is not above 100", "require amount is not above 100\\n# old"
nodes = [Node(id="agent", type="agent"), Node(id="answer", type="effect")]
cap = Bound(id="cap", effect="answer", field="amount", comparison="<=", value=100)
graph = Graph(nodes=nodes, edges=[Edge(source="agent", target="answer")])
declared = invariant.CoverageTracker(graph, [cap])
derived = invariant.CoverageTracker.from_contract(TODAY)
"""
TESTS = """
from rules import *

@pytest.mark.parametrize("contract, amount", [(TODAY, 99), (TODAY, 101), ({text}, 100)])
def test_it(invariant_tracker, contract, amount):
    agent = lambda task: dict(amount=amount)
    invariant.run_sync(contract, agent, coverage=invariant_tracker, max_cycles=1)
"""


@pytest.mark.parametrize(
    ("tracker", "text", "covered", "status"),
    [("declared", "TODAY", 3, 0), ("declared", "OLD", 0, 1), ("derived", "OLD", 2, 0)],
)
def test_one_text_counts(project, tracker, text, covered, status):
    project.pytester.makepyfile(rules=RULES)
    project.tests(TESTS.format(text=text))
    result = project.run("--invariant-cov-fail-under=0", spec=f"rules:{tracker}")
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines([f"*: {covered} of * obligations covered*"])
    assert result.ret == status
    assert ("2 texts of the rules" in result.stdout.str()) == (covered == 0)
