import pickle
import subprocess
import sys
from datetime import date
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

import liminate_invariant as invariant
from liminate_invariant import AgentResponse, ContractError, InvariantResult, Usage
from liminate_invariant._models.reports import ErrorInfo
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe


@pytest.mark.parametrize(
    ("given", "counts"),
    [
        (None, (0, 0, 0)),
        (12, (0, 0, 12)),
        ({"prompt_tokens": 3, "completion_tokens": 4, "other": {}}, (3, 4, 7)),
        ({"input_tokens": 3, "output_tokens": None}, (3, 0, 3)),
        ({"input_tokens": 3, "output_tokens": 4, "total_tokens": 9}, (3, 4, 9)),
        (Usage(input_tokens=1, output_tokens=2), (1, 2, 3)),
        (SimpleNamespace(prompt_tokens=3, completion_tokens=4), (3, 4, 7)),
        (
            {
                "input_tokens": 1000,
                "output_tokens": 500,
                "cache_creation_input_tokens": 2000,
                "cache_read_input_tokens": 7000,
            },
            (10_000, 500, 10_500),
        ),
        ({"prompt_tokens": 100, "cache_read_input_tokens": 90}, (100, 0, 100)),
        ({"prompt_tokens": 10, "cache_read_input_tokens": 90, "total_tokens": 10}, (100, 0, 100)),
    ],
)
def test_usage_is_read_in_the_forms_that_providers_give(given, counts):
    usage = AgentResponse({}, usage=given).usage
    assert (usage.input_tokens, usage.output_tokens, usage.total_tokens) == counts


@pytest.mark.parametrize("given", [{"tokens": 5}, -1, "many", {"input_tokens": [1]}])
def test_usage_that_cannot_be_counted_is_refused(given):
    with pytest.raises(ValidationError, match="usage"):
        AgentResponse({}, usage=given)


@pytest.mark.parametrize(
    "cost", [{"cost": 0.3}, {"estimated_cost": 0.3}, {"cost": {"total_cost": 0.3}}]
)
def test_a_cost_is_read_in_the_forms_that_providers_give(cost):
    assert AgentResponse({}, usage={"total_tokens": 1, **cost}).usage.cost == 0.3


def test_usage_adds_up():
    total = Usage(input_tokens=1, output_tokens=2) + Usage(total_tokens=10) + Usage()
    assert total == Usage(input_tokens=1, output_tokens=2, total_tokens=13)


def test_a_response_survives_json_and_one_bad_value_spoils_no_other():
    response = AgentResponse({"due": date(2027, 1, 2), "bytes": b"0"}, usage=3)
    assert response.claims["due"] == "2027-01-02"
    assert AgentResponse.model_validate_json(response.model_dump_json()) == response


def test_a_contract_error_shows_line_and_hint_and_survives_pickling():
    error = pickle.loads(pickle.dumps(ContractError("no such word", 3, "write is")))
    assert str(error) == "line 3: no such word\nhint: write is"


def test_any_exception_can_be_recorded():
    class Mute(Exception):
        def __str__(self):
            raise ValueError

    assert "could not be read" in ErrorInfo.of(Mute()).message
    assert str(ErrorInfo.of(ExceptionGroup("tasks", [OSError("disk")]))) == "OSError: disk"
    assert "\\\\ud800" in ErrorInfo.of(OSError("\ud800")).model_dump_json()


def test_a_result_survives_json_and_pickling_unchanged():
    contract = (
        'require due is below 2027-01-01\nforbid amount is above 100\nrequire tests is "pass"'
    )
    answer = {"due": date(2026, 5, 1), "amount": float("nan"), "tests": "pass", "big": 2**200}
    result = invariant.run_sync(
        contract,
        ScriptedAgent(AgentResponse(answer, usage=7), OSError("gone")),
        goal="a lone \ud800",
        probes={"tests": ScriptedProbe(OSError("once"), invariant.Reading("fail", "log"))},
    )
    assert result.values == {"due": "2026-05-01", "tests": "fail"}
    assert InvariantResult.model_validate_json(result.model_dump_json()) == result
    assert pickle.loads(pickle.dumps(result)) == result


def test_a_result_is_true_only_if_it_converged():
    good = invariant.run_sync("require x is above 1", ScriptedAgent({"x": 2}))
    bad = invariant.run_sync("require x is above 1", ScriptedAgent({"x": 0}))
    assert good and good.raise_for_status() is None
    assert not bad
    with pytest.raises(invariant.NotConvergedError, match=r"line 1: require x .* \(stalled\)"):
        bad.raise_for_status()


FIRST_USE_IN_THREADS = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import liminate_invariant as invariant

sys.setswitchinterval(1e-5)
together = threading.Barrier(16)

def work(_):
    together.wait()
    agent = lambda task: invariant.AgentResponse({"x": task.cycle}, usage=1)
    result = invariant.run_sync("require x is above 1", agent)
    return result.model_dump()["claims"][0]["status"]

with ThreadPoolExecutor(16) as pool:
    print(*set(pool.map(work, range(16))))
"""


@pytest.mark.process
def test_records_can_first_be_used_in_many_threads_at_once():
    done = subprocess.run(
        [sys.executable, "-c", FIRST_USE_IN_THREADS], capture_output=True, text=True, timeout=120
    )
    assert (done.stdout, done.stderr) == ("corrected\n", "")
