import json
from datetime import date
from pathlib import Path

import pytest

from liminate_invariant import AgentResponse
from liminate_invariant._contract import as_contract, bind


@pytest.fixture(scope="session")
def judge():
    """Every claim's verdict on one answer, by the same path that a run takes."""

    def verdicts(contract, answer, today=date(2026, 6, 1), packs=None):
        rules = bind(as_contract(contract, packs), (), today)
        values, shadows = rules.read_answer(AgentResponse(answer).claims)
        return rules.judge(values, range(len(rules.claims)), shadows)

    return verdicts


@pytest.fixture(scope="session")
def passes(judge):
    return lambda *args, **kwargs: all(verdict.passed for verdict in judge(*args, **kwargs))


@pytest.fixture
def quotes_pack():
    return json.loads((Path(__file__).parents[1] / "data" / "quotes-pack.json").read_text())
