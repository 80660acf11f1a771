import json
import textwrap
from textwrap import dedent

import pytest

# Loaded here, since pytester forgets the modules that a run in this process was first to import.
import liminate_invariant._public
import liminate_invariant._pytest.session  # noqa: F401

# Installed with the development tools, and slow to load in every run and worker.
UNUSED_PLUGINS = ("-pno:langsmith_plugin", "-pno:hypothesispytest")
SHOP = """
import liminate_invariant as invariant
from liminate_coverage import Bound, Edge, Graph, Node

nodes = [Node(id="agent", type="agent"), Node(id="payment", type="effect")]
cap = Bound(id="cap", effect="payment", field="amount", comparison="<=", value=100)
graph = Graph(nodes=nodes, edges=[Edge(source="agent", target="payment")])
tracker = invariant.CoverageTracker(graph, [cap])

@tracker.effect("payment")
def pay(amount):
    return amount

@tracker.effect("payment", enforce=False, refuses=ValueError)
def careless(amount):
    return amount

def attempt(amount, tool=pay):
    with tracker.scope():
        try:
            return tool(amount)
        except invariant.EffectBlocked:
            return None
"""


class Project:
    """A shop with a cap of 100 and three obligations: below, at and above it, all direct."""

    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path
        pytester.makepyfile(shop=SHOP)

    def tests(self, source):
        head = dedent("""\
            import pytest
            from shop import *
            covers = pytest.mark.invariant_covers
            """)
        self.pytester.makepyfile(test_it=head + textwrap.dedent(source))

    def run(self, *args, spec="shop:tracker", process=False):
        given = [f"--invariant-cov={spec}", "--invariant-cov-save=out.json"] if spec else []
        run = self.pytester.runpytest_subprocess if process else self.pytester.runpytest_inprocess
        return run("-Werror", "--strict-markers", *UNUSED_PLUGINS, *given, *args)

    def saved(self):
        return json.loads((self.path / "out.json").read_text())

    def evidence(self):
        """Each record as its test, the side of the cap and the result."""
        return sorted(
            (r["witness_id"].removeprefix("test_it.py::"), r["condition"][:-10], r["result"])
            for r in self.saved()["evidence"]
        )


@pytest.fixture
def project(pytester):
    return Project(pytester)
