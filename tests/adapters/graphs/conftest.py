import os

import pytest

from liminate_coverage import resolve

os.environ.update(
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    PYDANTIC_AI_NO_BANNER="1",
)


class Ask:
    """Asks the real resolver what a derived graph requires."""

    def required(self, derived, invariants):
        report = resolve({"graph": derived.graph, "invariants": invariants, "evidence": []})
        return report.uncovered_obligations

    def modes(self, derived):
        effects = [node.id for node in derived.graph.nodes if node.type == "effect"]
        cap = {"operator": "BOUND", "field": "x", "comparison": "<=", "value": 1}
        found = {effect: set() for effect in effects}
        for gap in self.required(derived, [{"id": e, "effect": e, **cap} for e in effects]):
            found[gap.surface].add(gap.mode)
        return found

    def orders(self, derived, a, b):
        order = {"operator": "SEQUENCE", "before": a, "after": b, "comparison": "BEFORE"}
        gaps = self.required(derived, [{"id": "order", "effect": b, **order}])
        return {(gap.mode, gap.condition) for gap in gaps}

    def repeatable(self, derived):
        return {node.id for node in derived.graph.nodes if node.repeatable}


@pytest.fixture(scope="session")
def ask():
    return Ask()
