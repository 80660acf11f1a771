"""A run is saved after each cycle, at the cost of writing and masking that cycle."""

import contextlib
import json
from collections import Counter

import pytest
import sqlalchemy as sa

import liminate_invariant as invariant
from liminate_invariant._runtime import masking
from liminate_invariant._storage import result_file
from liminate_invariant._support import own_files
from liminate_invariant._support.masking import DefaultMask, Mask
from liminate_invariant.testing import ScriptedAgent

CAP = "require refund is not above 100"
CYCLES = 12


def long_run(**options):
    answers = [{"refund": 101 + n, "note": f"The key is sk-{n}."} for n in range(CYCLES)]
    return invariant.run_sync(CAP, ScriptedAgent(*answers), max_cycles=CYCLES, **options)


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(invariant.Store(tmp_path / "runs.db")) as store:
        list(store.runs())  # This makes the tables.
        yield store


def test_a_save_is_two_statements_and_tags_are_written_once(store):
    statements = Counter()

    def count(connection, cursor, statement, *_):
        statements[" ".join(statement.split()[:3])] += 1

    sa.event.listen(sa.Engine, "before_cursor_execute", count)
    try:
        long_run(store=store, tags={"prompt": "v1", "model": "small"})
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", count)
    assert statements["UPDATE invariant_runs SET"] == CYCLES + 1
    # The last two cycles are only ever in the row.
    assert statements["INSERT INTO invariant_cycles"] == CYCLES - 2
    assert statements["DELETE FROM invariant_cycles"] == 1
    assert statements["INSERT INTO invariant_tags"] == 1
    assert len(list(store.runs(tags={"prompt": "v1", "model": "small"}))) == 1


def test_a_cycle_is_laid_out_once_for_a_file(tmp_path, monkeypatch):
    laid_out = Counter()
    as_json = result_file._json

    def counting(record):
        text = as_json(record)
        laid_out["cycles"] += text.count(b'"probe_runs"')
        return text

    monkeypatch.setattr(result_file, "_json", counting)
    result = long_run(save=tmp_path / "run.json")
    assert laid_out["cycles"] == CYCLES
    assert (tmp_path / "run.json").read_text() == result.model_dump_json(indent=2) + "\n"


def test_a_cycle_is_masked_once(store, tmp_path, monkeypatch):
    masked = Counter()
    mask_model = masking._model

    def counting(record, mask):
        masked[type(record)] += 1
        return mask_model(record, mask)

    monkeypatch.setattr(masking, "_model", counting)
    result = long_run(mask=[r"sk-\d+"], store=store, save=tmp_path / "run.json")
    assert masked[invariant.CycleReport] == CYCLES
    [stored] = store.runs()
    assert stored.history == result.history
    assert "sk-" not in (tmp_path / "run.json").read_text() + result.checkpoint


@pytest.mark.parametrize(
    ("said", "options"),
    [
        ({}, {"mask": [r"sk-\d+"]}),
        ({"api_key": "q7Zk2mX9vB4nT8wL"}, {}),
        ({}, {"goal": "Read postgresql://shop:q7Zk2mX9vB4nT8wL@db/orders."}),
    ],
    ids=["a mask", "a secret value", "a secret in a text"],
)
def test_a_correction_is_not_masked_again_at_each_save(store, monkeypatch, said, options):
    searched = Counter()

    def counting(search):
        def counted(mask, text):
            searched[text] += text.startswith("cycle 1:")
            return search(mask, text)

        return counted

    def searches_in(cycles):
        searched.clear()
        agent = ScriptedAgent(*({"refund": 101 + n} | said for n in range(cycles)))
        invariant.run_sync(CAP, agent, max_cycles=cycles, store=store, **options)
        return searched.total()

    for kind in (Mask, DefaultMask):
        monkeypatch.setattr(kind, "__call__", counting(kind.__call__))
    assert searches_in(CYCLES) == searches_in(4) > 0


def test_a_file_is_not_hashed_at_each_save(tmp_path, monkeypatch):
    hashed = []
    digest = own_files._digest
    monkeypatch.setattr(own_files, "_digest", lambda path: hashed.append(path) or digest(path))
    long_run(save=tmp_path / "run.json")
    # Once as the run takes it over, and once when the run has ended.
    assert hashed.count(str(tmp_path / "run.json")) == 2


def test_an_agents_edit_to_the_file_is_not_taken_for_the_runs_own(tmp_path):
    file, seen = tmp_path / "run.json", []

    def agent(task):
        before = own_files.is_own(str(file))
        file.write_bytes(file.read_bytes().replace(b"false", b"true ", 1))
        seen.append((before, own_files.is_own(str(file))))
        return {"refund": 100 + task.cycle}

    invariant.run_sync(CAP, agent, max_cycles=3, save=file)
    assert seen == [(True, False)] * 3
    assert own_files.is_own(str(file))


def guarded_run(look, cycles, **options):
    guard = invariant.Guard()

    @guard.tool("require amount is below 1000")
    def quote(amount):
        return {"amounts": [amount]}

    def agent(task):
        look(task)
        quote(task.cycle)
        return {"refund": 100 + task.cycle}

    return invariant.run_sync(CAP, agent, max_cycles=cycles, guard=guard, **options)


@pytest.mark.parametrize("options", [{}, {"mask": [r"sk-\d+"]}])
def test_a_call_is_copied_and_indexed_once(monkeypatch, options):
    told, signed = [], Counter()
    dumps = json.dumps

    def counting(value, **how):
        text = dumps(value, **how)
        signed[text] += 1
        return text

    monkeypatch.setattr(json, "dumps", counting)
    guarded_run(lambda task: told.extend(task.calls), CYCLES, **options)
    assert len(set(map(id, told))) == CYCLES - 1
    assert signed['["quote", {"amount": 2}, {}]'] == signed['["quote", {"amount": 9}, {}]'] > 0


def test_an_agents_edit_to_a_call_reaches_no_later_task_and_no_result():
    seen = []

    def meddle(task):
        seen.append([call.result["amounts"].pop() for call in task.calls])

    result = guarded_run(meddle, 4)
    assert seen == [[], [1], [1, 2], [1, 2, 3]]
    assert [call.result for call in result.calls] == [{"amounts": [n]} for n in range(1, 5)]
