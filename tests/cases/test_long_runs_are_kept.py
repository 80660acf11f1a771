"""A run is saved after each cycle, at the cost of writing and masking that cycle."""

import contextlib
from collections import Counter

import pytest
import sqlalchemy as sa

import liminate_invariant as invariant
from liminate_invariant._runtime import masking
from liminate_invariant._storage import result_file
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
