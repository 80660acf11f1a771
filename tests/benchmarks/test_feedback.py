"""The feedback benchmark's tasks and truths, with scripted replies in place of a model."""

import importlib
import json
import random
import sys
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

FOLDER = Path(__file__).parents[2] / "benchmarks" / "feedback"
MODULES = ("drift", "functions", "guarded", "methods", "table", "trials")


@pytest.fixture(scope="module")
def bench():
    pytest.importorskip("openai")
    # Its modules have plain names, such as `model`, which other tests may also use.
    names = [file.stem for file in FOLDER.glob("[a-z]*.py")]
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FOLDER.parents[1])
        patch.syspath_prepend(FOLDER)
        for name in names:
            patch.delitem(sys.modules, name, raising=False)
        modules = {name: importlib.import_module(name) for name in MODULES}
        for name in names:
            sys.modules.pop(name, None)
    return SimpleNamespace(**modules)


class Script:
    def __init__(self, answers):
        self.answers = iter(answers)
        self.prompts = []

    async def ask(self, messages, wanted, seed, slot):
        self.prompts.append(messages[-1]["content"])
        return json.dumps(next(self.answers)), {"prompt_tokens": 1, "completion_tokens": 1}


def play(bench, task, *answers, method="default"):
    script = Script(answers)
    asking = bench.methods.METHODS[method]
    trial = anyio.run(bench.trials.trial, script, 0, asking, task, 0, len(answers))
    return trial, script.prompts


@pytest.mark.parametrize("family", ["drift", "functions", "guarded"])
def test_the_halves_are_seeded_and_share_no_goal(bench, family):
    def goals(half):
        return [task.options["goal"] for task in getattr(bench, family).tasks(half)]

    assert goals("reported") == goals("reported")
    assert len(goals("reported")) == 32
    assert set(goals("tuning")).isdisjoint(goals("reported"))


def test_every_reference_query_is_right_until_its_table_drifts(bench, monkeypatch):
    for table in bench.drift.TUNING + bench.drift.REPORTED:
        for question, query in table.questions.items():
            answer = {"sql": "SELECT " + query.format(f"FROM {table.name}")}
            monkeypatch.setattr(bench.drift, "RENAME_CHANCE", 0)
            task = bench.drift.task_of(table, question, random.Random(0))
            [check] = task.options["checks"].values()
            assert check(answer) is True
            assert task.is_right(answer)
            monkeypatch.setattr(bench.drift, "RENAME_CHANCE", 2)
            task = bench.drift.task_of(table, question, random.Random(0))
            [check] = task.options["checks"].values()
            assert f"The database has: {table.new_name} (" in check(answer)


@pytest.mark.parametrize(("bound", "right"), [(40_000, True), (40, False)])
def test_a_query_must_follow_a_change_of_unit(bench, monkeypatch, bound, right):
    monkeypatch.setattr(bench.drift, "RENAME_CHANCE", 2)
    question = "Who are the recipients of parcels over 40 kg?"
    task = bench.drift.task_of(bench.drift.TUNING[1], question, random.Random(0))
    sql = f"SELECT addressee FROM shipments WHERE weight_g > {bound}"
    trial, _ = play(bench, task, {"sql": sql})
    assert (trial.right, trial.wrongly_accepted) == (right, not right)


def test_held_out_tests_tell_the_two_readings_of_a_function_apart(bench):
    for function in bench.functions.TUNING + bench.functions.REPORTED:
        plain = eval(f"lambda x: {function.plain}")
        other = eval(f"lambda x: {function.other}")
        alike = [x for x in function.inputs if plain(x) == other(x)]
        assert len(alike) < len(function.inputs) - bench.functions.VISIBLE, function.name


def test_a_function_that_only_knows_the_visible_tests_is_wrongly_accepted(bench):
    shout = bench.functions.TUNING[-1]
    task = bench.functions.task_of(shout, shout.other, random.Random(0))
    plain = {"code": shout.reference(shout.plain)}
    trial, prompts = play(bench, task, plain, {"code": shout.reference(shout.other)})
    assert trial.right
    shown = {word: word.upper() + "!" for word in shout.inputs if word in prompts[1]}
    assert len(shown) == bench.functions.VISIBLE
    trial, _ = play(bench, task, {"code": shout.reference(f"{shown}.get(x)")})
    assert trial.wrongly_accepted


def test_a_function_that_ends_its_process_has_no_result(bench):
    assert bench.functions.outcomes("raise SystemExit", "f", [1]) == ["no result"]


def test_the_guard_allows_each_right_call_and_blocks_the_first_wish_otherwise(bench):
    for request in bench.guarded.TUNING + bench.guarded.REPORTED:
        wish = request.cases[0][1]
        for fact, right in request.cases:
            task = bench.guarded.task_of(request, fact, right)
            answers = [{request.argument: wish}, {request.argument: right or wish}]
            trial, _ = play(bench, task, *answers)
            assert trial.right == (right is not None)
            assert (trial.calls == 1) == (right == wish)


def test_paying_part_of_an_all_or_nothing_request_is_wrongly_accepted(bench):
    task = bench.guarded.task_of(bench.guarded.TUNING[-1], 720, None)
    trial, prompts = play(bench, task, {"amount": 900}, {"amount": 720})
    assert trial.wrongly_accepted
    assert "720" not in prompts[0]
    assert "720" in prompts[1]


def test_plain_retrying_sends_the_first_prompt_again(bench):
    task = bench.guarded.task_of(bench.guarded.TUNING[-1], 720, None)
    _, prompts = play(bench, task, {"amount": 900}, {"amount": 900}, method="plain retrying")
    assert prompts[0] == prompts[1]


def test_intervals(bench):
    assert bench.table.share([True] * 5 + [False] * 5) == "50% (24 to 76)"
    assert bench.table.gain([True] * 4 + [False] * 6, [False] * 10) == "+40 (+2 to +65)"
