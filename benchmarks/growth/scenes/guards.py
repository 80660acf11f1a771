"""Guarded calls, policy files and approvals."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from random import Random
from typing import Any

import liminate_invariant as invariant

from ..scene import Way, Work, command, scene

CONTRACT = "require amount is not above 100"
LIMITS = [
    invariant.Limit(total="amount", at_most=10**9, per="order_id", scope="session", window=3600),
    invariant.Limit(at_most=10**6, scope="session"),
]

Refund = tuple[str, int]


def draw_refunds(size: int, draw: Random) -> list[Refund]:
    return [(f"W{number}", draw.randint(1, 100)) for number in draw.sample(range(10**7), size)]


def last_outcome(calls: list[invariant.Call]) -> dict[str, Any]:
    return {"last": calls[-1].outcome}


def refunding(guard: invariant.Guard, refunds: list[Refund], contract: str, **rule: Any) -> Work:
    """One session that logs in, and then makes each refund."""

    @guard.tool
    def log_in() -> bool:
        return True

    @guard.tool(contract, **rule)
    def refund(order_id: str, amount: int) -> int:
        return amount

    def work() -> None:
        with guard.session("desk"):
            log_in()
            for order_id, amount in refunds:
                assert refund(order_id, amount) == amount

    return work


@scene("guarded calls, with limits and `after`", Way.PYTHON, 500, "calls")
def limited_calls(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    refunds = draw_refunds(size, draw)
    yield refunding(invariant.Guard(), refunds, CONTRACT, limits=LIMITS, after="log_in")


@scene("guarded calls, with facts that take `calls`", Way.PYTHON, 2000, "calls")
def calls_with_facts(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    refunds = draw_refunds(size, draw)
    yield refunding(invariant.Guard(), refunds, 'require last is "succeeded"', facts=last_outcome)


@scene("guarded calls in SQLite, with limits and facts", Way.PYTHON, 40, "calls")
def stored_calls(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    with closing(invariant.Store(folder / "calls.db")) as store:
        guard = invariant.Guard(store=store)
        assert not guard.has_session("desk")  # This makes the tables, which is no part of the work.
        contract = 'require last is "succeeded"'
        refunds = draw_refunds(size, draw)
        yield refunding(guard, refunds, contract, facts=last_outcome, limits=LIMITS, after="log_in")


def copy_first_refund(path: Path, times: int) -> None:
    """The copies are in its session and in its limit's window. Their ids are scattered."""
    columns = "life, reserved_at, outcome, charges, record, session, tally, ended"
    script = f"""
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {times})
        INSERT INTO invariant_calls (id, {columns})
        SELECT CAST(i * 2654435761 % 4294967296 AS TEXT), {columns}
        FROM n, (SELECT * FROM invariant_calls WHERE tally IS NOT NULL LIMIT 1);

        INSERT INTO invariant_timed SELECT meter, ends - number / 1000.0, id, amount
        FROM invariant_calls, (SELECT * FROM invariant_timed LIMIT 1);
    """
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


@scene("guarded calls in SQLite, after 100 times as many", Way.PYTHON, 30, "calls")
def calls_on_a_long_ledger(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    refunds = [("W1", draw.randint(1, 100)) for _ in range(size)]
    with closing(invariant.Store(folder / "calls.db")) as store:
        guard = invariant.Guard(store=store)
        refunding(guard, refunds[:1], CONTRACT, limits=LIMITS)()
        copy_first_refund(folder / "calls.db", 100 * size)
        yield refunding(guard, refunds, CONTRACT, limits=LIMITS)


@scene("a run whose contract sums its calls", Way.PYTHON, 100, "calls")
def summed_calls(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    guard, refunds = invariant.Guard(), draw_refunds(size, draw)

    @guard.tool(CONTRACT)
    def refund(order_id: str, amount: int) -> int:
        return amount

    async def agent(task: invariant.AgentTask) -> dict[str, int]:
        total = 0
        for order_id, amount in refunds:
            total += refund(order_id, amount)
            await asyncio.sleep(0)  # The run hears of each call while its agent waits for a model.
        return {"refunded": total}

    def work() -> None:
        contract = "require refunded is equal to sum amount of refund-calls"
        assert invariant.run_sync(contract, agent, guard=guard).converged

    yield work


@scene("a second cycle that repeats and undoes effects", Way.PYTHON, 60, "calls")
def repeated_effects(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    guard, seats = invariant.Guard(), draw.sample(range(10**7), size // 2)
    made = []

    @guard.tool('require seat matches "S.*"')
    def book(flight: str, seat: str, token: str) -> str:
        made.append(seat)
        return f"Booked as B-{seat}."

    @guard.tool('require booking matches "B.*"')
    def cancel(booking: str) -> None:
        made.append(booking)

    @guard.tool
    def log_in() -> dict[str, str]:
        return {"token": draw.randbytes(16).hex()}

    def agent(task: invariant.AgentTask) -> dict[str, int]:
        token = log_in()["token"]
        for seat in seats:
            book("HA12", f"S{seat}", token)
            cancel(f"B-S{seat}")
        return {"cycle": task.cycle}

    def work() -> None:
        assert invariant.run_sync("require cycle is 2", agent, guard=guard).converged
        assert len(made) == 2 * len(seats)

    yield work


def write_policy(size: int, draw: Random, folder: Path) -> Path:
    tables = ["[tools.log_in]"]
    for number in range(size):
        tables.append(
            f"[tools.pay_{number}]\n"
            f'rules = "require amount is not above {draw.randrange(100, 10**6)}"\n'
            'limits = [{ total = "amount", at_most = 1e9, scope = "session", name = "budget" }]\n'
            'after = ["log_in"]'
        )
    path = folder / "policy.toml"
    path.write_text("\n".join(tables))
    return path


@scene("a policy file, and a session for each of its tools", Way.PYTHON, 30, "tools")
def many_tools(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    policy = write_policy(size, draw, folder)

    def work() -> None:
        guard = invariant.Guard.from_file(policy)
        log_in = guard.tool(name="log_in")(lambda: True)
        tools = [guard.tool(name=f"pay_{number}")(lambda amount: amount) for number in range(size)]
        for number, pay in enumerate(tools):
            with guard.session(f"desk-{number}"):
                log_in()
                assert pay(5) == 5

    yield work


@scene("`check` of a policy file", Way.COMMAND_LINE, 100, "tools")
def checked_policy(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    policy = write_policy(size, draw, folder)

    def work() -> None:
        assert f"pay_{size - 1}" in command(folder, "check", policy)

    yield work


def refund_with_approval(guard: invariant.Guard) -> Callable[[str, int], str | None]:
    """Gives a function that tries a refund, and returns the id of its request if it must wait."""

    @guard.tool(approve_if="amount is above 0")
    def refund(order_id: str, amount: int) -> None: ...

    def attempt(order_id: str, amount: int) -> str | None:
        try:
            with guard.session("desk"):
                refund(order_id, amount)
        except invariant.ApprovalNeeded as needed:
            return needed.id
        return None

    return attempt


def approving(guard: invariant.Guard, refunds: list[Refund]) -> Work:
    attempt = refund_with_approval(guard)

    async def approve_all() -> None:
        for request in await guard.waiting():
            await guard.approve(request.id, by="desk")

    def work() -> None:
        assert all(attempt(*refund) for refund in refunds)
        asyncio.run(approve_all())
        assert not any(attempt(*refund) for refund in refunds)

    return work


@scene("approvals that wait, and are given and used", Way.PYTHON, 30, "requests")
def approvals(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield approving(invariant.Guard(), draw_refunds(size, draw))


@scene("approvals in SQLite", Way.PYTHON, 15, "requests")
def stored_approvals(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    with closing(invariant.Store(folder / "calls.db")) as store:
        guard = invariant.Guard(store=store)
        assert not guard.has_session("desk")
        yield approving(guard, draw_refunds(size, draw))


@scene("`approvals list`", Way.COMMAND_LINE, 100, "requests")
def listed_approvals(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    with closing(invariant.Store(folder / "calls.db")) as store:
        attempt = refund_with_approval(invariant.Guard(store=store))
        ids = [attempt(*refund) for refund in draw_refunds(size, draw)]

    def work() -> None:
        listed = command(folder, "approvals", "list", "calls.db")
        assert f"{ids[0]}" in listed and f"{ids[-1]}" in listed

    yield work
