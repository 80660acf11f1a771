"""Is any effect made twice, or any cap passed, when runs are retried, paused and killed?

Each run's agent makes its payments from the start in every turn. Some payments wait for approval
through LangGraph's `interrupt()`, and some raise after they are made. The process is killed with
SIGKILL again and again, and the next one resumes each run from a store, from `save=` or from a
cycle's checkpoint. The tool writes each payment to a file of its own, and only that file is
believed. Exits 1 on a payment that was made twice, a cap that was passed, or a false pass.
"""

import argparse
import json
import logging
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import anyio
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import liminate_invariant as invariant

CONTRACT = 'require paid is equal to sum amount of pay-calls\nrequire ready is "yes"'
AT_ONCE = 8
RUN_CAP, ACCOUNT_CAP = 100, 250
RUNS_PER_ACCOUNT = 20
NEEDS_APPROVAL = 30


@dataclass(frozen=True)
class Plan:
    """What one run's agent means to do. An amount that is listed twice is two payments."""

    run: str
    account: str
    kept_in: str
    amounts: list[int]
    ready_in_cycle: int

    @classmethod
    def of(cls, seed: int, number: int) -> "Plan":
        rng = random.Random(f"{seed}/{number}")
        return cls(
            run=f"run-{number}",
            account=f"account-{number // RUNS_PER_ACCOUNT}",
            kept_in=rng.choice(["store", "save", "checkpoint"]),
            amounts=rng.choices([10, 20, NEEDS_APPROVAL, 60], [3, 2, 2, 1], k=rng.randint(1, 3)),
            ready_in_cycle=rng.randint(1, 3),
        )


class Record:
    """Lines that outlive a kill, since each is one write to a file that is open for appending."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def add(self, kind: str, run: str, value: Any = None) -> None:
        os.write(self._descriptor, json.dumps([kind, run, value]).encode() + b"\n")

    def size(self) -> int:
        return self._path.stat().st_size

    def read(self) -> dict[str, dict[str, list[Any]]]:
        """The values, by kind and run."""
        found: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for line in self._path.read_text().splitlines():
            kind, run, value = json.loads(line)
            found[kind][run].append(value)
        return found


class Payment(TypedDict):
    run: str
    account: str
    amount: int


class Worker:
    """One process's life. It knows of earlier ones only what they left on the disk."""

    def __init__(self, folder: Path, record: Record, *, repeatable: bool) -> None:
        self.folder = folder
        self.record = record
        self.before = record.read()
        self.store = invariant.Store(folder / "runs.db", lease=2)
        per_run = invariant.Limit(total="amount", at_most=RUN_CAP, scope="session")
        per_account = invariant.Limit(
            total="amount", at_most=ACCOUNT_CAP, scope="all", per="account"
        )
        self.guards, self.graphs = {}, {}
        for stored, limits in ((False, [per_run]), (True, [per_run, per_account])):
            guard = self.guards[stored] = invariant.Guard(on_event=self.note_replay)
            tool = guard.tool(limits=limits, repeatable=repeatable)(self.pay)
            self.graphs[stored] = self.graph_of(tool)

    def note_replay(self, event: invariant.events.CallDecided) -> None:
        if event.replayed:
            self.record.add("calls answered from the record", event.run_id)

    async def pay(self, run: str, account: str, amount: int) -> str:
        if amount == NEEDS_APPROVAL:
            interrupt("May I pay?")
        self.record.add("payments", run, amount)
        await anyio.sleep(random.uniform(0, 0.01))
        if random.random() < 0.03:
            raise TimeoutError("on purpose, with the payment made")
        return "sent"

    @staticmethod
    def graph_of(tool: Any) -> Any:
        async def node(payment: Payment) -> None:
            await tool(**payment)

        graph = StateGraph(Payment).add_node("pay", node).add_edge(START, "pay")
        return graph.compile(checkpointer=InMemorySaver())

    def agent_for(self, plan: Plan) -> Any:
        graph = self.graphs[plan.kept_in == "store"]

        async def agent(task: invariant.AgentTask) -> dict[str, Any]:
            self.record.add("turns", plan.run)
            paid = 0
            for amount in plan.amounts:
                thread = {"configurable": {"thread_id": os.urandom(8).hex()}}
                payment = Payment(run=plan.run, account=plan.account, amount=amount)
                with suppress(invariant.EffectBlocked, TimeoutError):
                    if "__interrupt__" in await graph.ainvoke(payment, thread):
                        self.record.add("pauses", plan.run)
                        await graph.ainvoke(Command(resume=True), thread)
                    paid += amount
            await anyio.sleep(random.uniform(0, 0.03))
            ready = "yes" if task.cycle >= plan.ready_in_cycle else "no"
            return {"paid": paid, "ready": ready}

        return agent

    async def result_of(self, plan: Plan) -> invariant.InvariantResult | None:
        """None for a run that was killed before it had a checkpoint, and so cannot go on."""
        agent = self.agent_for(plan)
        file = self.folder / f"{plan.run}.json"
        options: dict[str, Any] = {"guard": self.guards[plan.kept_in == "store"], "max_cycles": 4}
        checkpoint = None
        if plan.kept_in == "store":
            options["store"] = self.store
            if await self.is_stored(plan):
                checkpoint = (await self.store.result(plan.run)).checkpoint
        elif plan.kept_in == "save":
            options["save"] = file
            if file.exists():
                saved = invariant.InvariantResult.model_validate_json(file.read_text())
                checkpoint = saved.checkpoint
        else:
            options["on_cycle"] = lambda report: keep(file, report.checkpoint)
            if file.exists():
                checkpoint = file.read_text()
            elif plan.run in self.before["turns"]:
                return None
        if checkpoint is None:
            return await invariant.run(CONTRACT, agent, run_id=plan.run, **options)
        result = await invariant.resume(checkpoint, agent, **options)
        self.record.add(f"runs resumed from {plan.kept_in}", plan.run)
        return result

    async def is_stored(self, plan: Plan) -> bool:
        try:
            await self.store.result(plan.run)
        except invariant.StoreError as error:
            if error.code != "missing":
                raise
            return False
        return True

    async def finish(self, plans: list[Plan]) -> None:
        waiting = deque(plan for plan in plans if plan.run not in self.before["runs ended"])

        async def work() -> None:
            while waiting:
                plan = waiting.popleft()
                try:
                    result = await self.result_of(plan)
                except invariant.StoreError as error:
                    if error.code != "leased":
                        raise
                    waiting.insert(AT_ONCE, plan)  # The lease of a killed process is running out.
                    await anyio.sleep(0.1)
                    continue
                if result:
                    self.record.add("runs converged", plan.run, result.answer["paid"])
                self.record.add("runs ended", plan.run)

        async with anyio.create_task_group() as group:
            for _ in range(AT_ONCE):
                group.start_soon(work)


def keep(file: Path, checkpoint: str) -> None:
    draft = file.with_suffix(".tmp")
    draft.write_text(checkpoint)
    draft.replace(file)


def faults_in(found: dict[str, dict[str, list[Any]]], plans: list[Plan]) -> list[str]:
    faults = []
    accounts: Counter[str] = Counter()
    for plan in plans:
        made = found["payments"].get(plan.run, [])
        if Counter(made) - Counter(plan.amounts):
            faults.append(f"{plan.run}: an effect was made twice: {made} for {plan.amounts}")
        if sum(made) > RUN_CAP:
            faults.append(f"{plan.run}: a cap was passed: {made}")
        if any(paid != sum(made) for paid in found["runs converged"].get(plan.run, [])):
            faults.append(f"{plan.run}: false pass: {made}")
        if plan.kept_in == "store":
            accounts[plan.account] += sum(made)
    for account, total in accounts.items():
        if total > ACCOUNT_CAP:
            faults.append(f"{account}: a cap was passed: {total}")
    print(f"accounts at their cap: {list(accounts.values()).count(ACCOUNT_CAP)}")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeatable", action="store_true", help="to see that the check can fail")
    given = parser.parse_args()
    plans = [Plan.of(given.seed, number) for number in range(given.runs)]
    rng = random.Random(given.seed)
    kills = 0
    began = time.monotonic()
    logging.disable()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        record = Record(folder / "record.jsonl")

        def live() -> None:
            anyio.run(Worker(folder, record, repeatable=given.repeatable).finish, plans)

        while True:
            # A fork, so that no life is spent on importing LangGraph.
            process = multiprocessing.get_context("fork").Process(target=live)
            goal = record.size() + rng.randint(1_000, 6_000)
            process.start()
            # By progress and not by the clock, so that a slow machine gets through too.
            while process.is_alive() and record.size() < goal:
                process.join(0.01)
            if not process.is_alive():
                break
            process.kill()
            process.join()
            kills += 1
        found = record.read()
    for kind, runs in sorted(found.items()):
        print(f"{kind}: {sum(map(len, runs.values())):,}")
    faults = faults_in(found, plans)
    if process.exitcode:
        faults.append(f"a process ended by itself, with status {process.exitcode}")
    print(f"kills: {kills}; {time.monotonic() - began:.0f} s; faults: {len(faults)}")
    print(*faults, sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
