"""Gating a proposed rule, and learning rules from past runs."""

import asyncio
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent

from ..scene import Way, Work, command, scene

CONTRACT = 'require amount is not above 100\nforbid region is "cn"'
PROPOSAL = 'when region is "eu"\n  forbid amount is above 50'
REAL_RUNS = 20


@scene("the gate, on rules that are linked", Way.PYTHON, 100, "rules")
def gate_on_a_chain(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    rules = [f"require step-{number} is below step-{number + 1}" for number in range(size)]
    draw.shuffle(rules)
    contract = invariant.Contract("\n".join(rules))
    proposal = f"when step-0 is above 0\n  forbid step-{size} is above {draw.randrange(1, 10**6)}"

    def work() -> None:
        assert invariant.gate(proposal, contract).admitted

    yield work


@scene("the gate, among rules on texts", Way.PYTHON, 300, "rules")
def gate_on_texts(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    rules = [f'forbid field-{number} is "state {draw.randrange(10**6)}"' for number in range(size)]
    contract = invariant.Contract("\n".join(rules))
    proposal = 'when field-0 is "open"\n  require field-1 is "open"'

    def work() -> None:
        assert invariant.gate(proposal, contract).admitted

    yield work


def fill_store(path: Path, size: int, draw: Random) -> int:
    """Stores copies of a few real runs. Gives the number that the proposed rule would fail."""
    real = []
    for number in range(REAL_RUNS):
        answers = [{"amount": draw.randrange(1, 101), "region": "eu"}]
        if number % 2 == 0:
            answers.insert(0, {"amount": draw.randrange(101, 1_000), "region": "eu"})
        real.append(invariant.run_sync(CONTRACT, ScriptedAgent(*answers)))

    rows = []
    would_fail = 0
    for number in range(size):
        start = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
        own = {"run_id": f"r{number}", "started_at": start}
        result = real[number % REAL_RUNS].model_copy(update=own)
        rows.append((result.run_id, start.timestamp(), result.model_dump_json()))
        if result.values["amount"] > 50:
            would_fail += 1

    with closing(invariant.Store(path)) as store:
        list(store.runs())  # This makes the tables.
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executemany(
            "INSERT INTO invariant_runs (id, status, started_at, result, saved_at, lease_until) "
            "VALUES (?, 'converged', ?, ?, 0, 0)",
            rows,
        )
    return would_fail


@scene("learn, from a store", Way.PYTHON, 200, "runs")
def learning(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    would_fail = fill_store(folder / "runs.db", size, draw)
    narratia = invariant.NarratiaReference(lambda prompt: PROPOSAL)

    def work() -> None:
        learned = asyncio.run(invariant.learn(store, CONTRACT, narratia=narratia))
        assert [rule.would_fail for rule in learned.rules] == [would_fail]

    with closing(invariant.Store(folder / "runs.db")) as store:
        yield work


@scene("learn, from a store", Way.COMMAND_LINE, 500, "runs")
def learning_by_command(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    would_fail = fill_store(folder / "runs.db", size, draw)
    (folder / "rules.limn").write_text(CONTRACT)
    (folder / "proposer.py").write_text(f"def propose(prompt):\n    return {PROPOSAL!r}\n")

    def work() -> None:
        report = command(
            folder, "learn", "runs.db", "rules.limn", "--narratia", "proposer:propose", "--json"
        )
        assert [rule["would_fail"] for rule in json.loads(report)["rules"]] == [would_fail]

    yield work
