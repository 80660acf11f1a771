import functools
import threading
from dataclasses import dataclass

import pytest
from pydantic import BaseModel, RootModel

import liminate_invariant as invariant
from liminate_adapters.plain import from_callable

CAP = "forbid amount is above 100"
TASK = invariant.AgentTask(contract=CAP, goal="Refund.", wanted={"amount": "number"})


@dataclass
class Data:
    amount: int


class Model(BaseModel):
    amount: int


@pytest.mark.parametrize(
    "output",
    [
        {"amount": 5},
        Data(5),
        Model(amount=5),
        RootModel[dict]({"amount": 5}),
        'It is {"amount": 5}.',
        [{"type": "text", "text": '{"amount": 5}'}],
        5,
        invariant.AgentResponse({"amount": 5}),
    ],
    ids=lambda output: type(output).__name__,
)
def test_each_form_of_output(output):
    assert from_callable(lambda: output)(TASK).claims == {"amount": 5}


@pytest.mark.parametrize("output", [None, "", "Five.", '{"amount": 5', object(), b"5"], ids=type)
def test_output_without_values_is_a_problem(output):
    assert "amount" in from_callable(lambda: output)(TASK).problem


def test_a_bare_value_is_not_shared_among_names():
    task = invariant.AgentTask(contract=CAP, wanted={"a": "number", "b": "number"})
    assert "names no value" in from_callable(lambda: 5)(task).problem


@pytest.mark.anyio
async def test_it_gets_what_it_names_in_a_thread():
    calls = []

    def refund(cycle, /, previous, other=1, *, failures, goal, prompt):
        assert threading.current_thread() is not threading.main_thread()
        calls.append((cycle, previous, other, len(failures), goal, CAP in prompt))
        return {"amount": 160 // cycle}

    assert await invariant.run(CAP, from_callable(refund), goal="Refund.")
    assert calls == [(1, None, 1, 0, "Refund.", True), (2, {"amount": 160}, 1, 1, "Refund.", True)]


@pytest.mark.anyio
async def test_async_functions_in_any_wrapping():
    async def refund(cycle):
        return Data(cycle)

    class Refunder:
        async def __call__(self, cycle):
            return Data(cycle)

    for fn in (refund, Refunder(), functools.partial(refund), lambda cycle: refund(cycle)):
        assert (await invariant.run(CAP, from_callable(fn))).values == {"amount": 1}


def test_kwargs_gets_everything_that_is_not_bound():
    def echo(goal, **kwargs):
        return {"goal": goal, "rest": sorted(kwargs)}

    rest = ["cycle", "failures", "previous", "prompt"]
    assert from_callable(echo)(TASK).claims == {"goal": "Refund.", "rest": rest}
    for bound in (functools.partial(echo, "Mine."), functools.partial(echo, goal="Mine.")):
        assert from_callable(bound)(TASK).claims == {"goal": "Mine.", "rest": rest}


def test_its_exception_is_unchanged():
    with pytest.raises(ZeroDivisionError):
        from_callable(lambda: 1 / 0)(TASK)


def test_bad_functions_are_refused():
    with pytest.raises(invariant.OptionError, match="requires ticket, but"):
        from_callable(lambda ticket, goal: {})
    with pytest.raises(invariant.OptionError, match="not dict"):
        from_callable({})


@pytest.mark.anyio
async def test_a_function_can_ask_for_the_hint_and_the_idempotency_key():
    def refund(hint, idempotency_key):
        return {"amount": int(hint or 500), "key": idempotency_key}

    agent = from_callable(refund)
    failed = await invariant.run(CAP, agent, max_cycles=1)
    result = await invariant.resume(failed.checkpoint, agent, hint="80")
    assert result.answer == {"amount": 80, "key": f"{result.run_id}/2"}
