"""The records that a run makes come back from JSON as they were."""

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe


def test_they_have_every_field_in_order_and_survive_validation():
    agent = ScriptedAgent({"x": 2, "y": 0}, {"x": 1})
    probes = {"y": ScriptedProbe(1)}
    result = invariant.run_sync("require x is 1\nrequire y is 2", agent, probes=probes)
    response = invariant.AgentResponse({"x": 1})
    for record in (*result.claims, *result.history, *agent.tasks, response):
        kind = type(record)
        assert list(vars(record)) == list(kind.model_fields)
        assert kind.model_validate_json(record.model_dump_json()) == record
