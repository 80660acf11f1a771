"""The names that metrics carry, as OpenTelemetry's own reader collects them."""

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

import liminate_invariant as invariant
from liminate_invariant._telemetry import metrics
from liminate_invariant.testing import ScriptedAgent
from tests.history import CAP, shop_run


@pytest.fixture
def counted(monkeypatch):
    """The global provider can be set only once in a process, so this one stands beside it."""
    reader = InMemoryMetricReader()
    monkeypatch.setattr("opentelemetry.metrics.get_meter", MeterProvider([reader]).get_meter)
    monkeypatch.setattr(metrics, "_counters", metrics._counters.__wrapped__)
    monkeypatch.setattr(metrics, "_claim_name", metrics._Names())
    monkeypatch.setattr(metrics, "_probe_name", metrics._Names())

    def count(result, counter):
        metrics.count_run("converged", result)
        found = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
        points = next(metric for metric in found if metric.name == counter).data.data_points
        return {tuple(point.attributes.values()): point.value for point in points}

    return count


def test_probes_are_named(counted):
    found = counted(shop_run(80, flaky="test_stock"), "invariant.probes")
    assert found == {("tests", "flaky"): 1, ("latency", "steady"): 1}


def test_a_rule_that_a_model_wrote_is_not_named(counted):
    rule = 'when region is "eu"\n  forbid refund is above 90'
    agent = ScriptedAgent(*({"refund": n, "region": "eu"} for n in (150, 120, 80)))
    result = invariant.run_sync(
        f'{CAP}\nforbid region is "cn"',
        agent,
        narratia=invariant.NarratiaReference(lambda prompt: rule),
        checks={"polite": lambda answer: True},
    )
    assert result.new_handlers
    names = {name for name, _ in counted(result, "invariant.claims")}
    assert names == {CAP, 'forbid region is "cn"', "(rules admitted in a run)", "polite"}


def test_names_are_bounded(counted):
    contract = "\n".join(f"require refund is below {100 + n}" for n in range(130))
    found = counted(invariant.run_sync(contract, ScriptedAgent({"refund": 1})), "invariant.claims")
    assert (len(found), found["(other)", "verified"]) == (101, 30)
