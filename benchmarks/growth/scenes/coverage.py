"""The coverage resolver, trackers, exercises and the pytest plugin."""

import json
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import anyio

import liminate_invariant as invariant
from liminate_coverage import resolve, validate
from liminate_invariant._runtime.exercise import exercise

from ..scene import COMMAND, Way, Work, command, scene

MODES = ("DIRECT", "DELEGATED", "RETRY")
CASE_KEYS = {"invariant_id", "invariant_signature", "surface", "mode", "condition"}
REPEATS = 20
"""The resolver's limits allow no input that takes long, so some scenes repeat their call."""


def request_of(draw: Random, nodes: int, invariants: int, records: int) -> dict[str, Any]:
    """A chain of agents and effects with short cuts, and passing records for random cases."""
    names = [f"node-{number}" for number in range(nodes)]
    edges = []
    for start in range(nodes - 1):
        edges.append({"from": names[start], "to": names[start + 1], "mode": "DIRECT"})
        for _ in range(6):
            end = min(nodes - 1, start + draw.randint(1, 12))
            edges.append({"from": names[start], "to": names[end], "mode": draw.choice(MODES)})
    kinds = ("agent", "effect")
    graph = {
        "nodes": [{"id": name, "type": kinds[number % 2]} for number, name in enumerate(names)],
        "edges": edges,
    }
    bounds = [
        cap(f"cap-{number}", draw.choice(names[1::2]), "amount", draw.randrange(1000))
        for number in range(invariants)
    ]
    request = {"graph": graph, "invariants": bounds, "evidence": []}
    cases = [one.model_dump(include=CASE_KEYS) for one in resolve(request).obligations]
    request["evidence"] = [
        {**draw.choice(cases), "result": "PASS", "witness_id": f"test-{draw.getrandbits(64)}"}
        for _ in range(records)
    ]
    return request


def cap(name: str, effect: str, field: str, value: int) -> dict[str, Any]:
    bound = {"operator": "BOUND", "field": field, "comparison": "<=", "value": value}
    return {"id": name, "effect": effect, **bound}


def witnesses_in(report: dict[str, Any]) -> int:
    return sum(len(one["passing_witnesses"]) for one in report["obligations"])


def resolving(request: dict[str, Any]) -> Work:
    def work() -> None:
        for _ in range(REPEATS):
            report = resolve(request)
        found = sum(len(one.passing_witnesses) for one in report.obligations)
        assert found == len(request["evidence"])

    return work


@scene("resolve, by records", Way.PYTHON, 1_000, "records")
def many_records(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield resolving(request_of(draw, nodes=10, invariants=5, records=size))


@scene("resolve, by nodes", Way.PYTHON, 25, "nodes")
def many_nodes(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield resolving(request_of(draw, nodes=size, invariants=2, records=10))


@scene("resolve, by invariants", Way.PYTHON, 10, "invariants")
def many_invariants(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield resolving(request_of(draw, nodes=10, invariants=size, records=10))


def whole_request(draw: Random, invariants: int) -> dict[str, Any]:
    """At 100 invariants, it is at or near every limit."""
    return request_of(draw, invariants * 5 // 2, invariants, records=invariants * 100)


@scene("coverage, with a test for each gap", Way.COMMAND_LINE, 10, "invariants")
def shown_report(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    request = whole_request(draw, size)
    request["evidence"] = request["evidence"][: size * 5]
    (folder / "request.json").write_text(json.dumps(request))

    def work() -> None:
        assert "obligations covered" in command(folder, "coverage", "request.json")

    yield work


@scene("coverage --json", Way.COMMAND_LINE, 1_000, "records")
def json_report(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    request = whole_request(draw, max(2, size // 100))
    (folder / "request.json").write_text(json.dumps(request))

    def work() -> None:
        report = json.loads(command(folder, "coverage", "request.json", "--json"))
        assert witnesses_in(report) == len(request["evidence"])

    yield work


@scene("coverage --evidence", Way.COMMAND_LINE, 10, "files")
def evidence_files(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    each = 500
    request = request_of(draw, nodes=20, invariants=10, records=size * each)
    records, flags = request["evidence"], []
    (folder / "request.json").write_text(json.dumps({**request, "evidence": []}))
    for start in range(0, len(records), each):
        (folder / f"{start}.json").write_text(json.dumps(records[start : start + each]))
        flags += ["--evidence", f"{start}.json"]
    cases = {(one["invariant_id"], one["mode"], one["condition"]) for one in records}

    def work() -> None:
        report = json.loads(command(folder, "coverage", "request.json", "--json", *flags))
        assert report["coverage"]["covered"] == len(cases)

    yield work


@scene("resolve, served", Way.HTTP, 1_000, "records")
def served(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    request = whole_request(draw, max(2, size // 100))
    body = json.dumps(request).encode()
    serve = [*COMMAND, "serve", "--port", "0"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(
        serve, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stderr is not None
            url = server.stderr.readline().split()[-1] + "/v1/coverage"
            post = urllib.request.Request(url, body, {"content-type": "application/json"})

            def ask() -> None:
                with opener.open(post, timeout=60) as reply:
                    assert witnesses_in(json.load(reply)) == len(request["evidence"])

            def work() -> None:
                for _ in range(REPEATS):
                    ask()

            ask()  # The server has started once it answers.
            yield work
        finally:
            server.terminate()


@scene("a tracker, fed by runs", Way.PYTHON, 30, "runs")
def tracked_runs(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    fields = [f"amount-{number}" for number in range(10)]
    contract = invariant.Contract("\n".join(f"require {name} is not above 100" for name in fields))
    tracker = invariant.CoverageTracker.from_contract(contract)
    answers = [{name: draw.randint(95, 100) for name in fields} for _ in range(size)]

    def work() -> None:
        for answer in answers:
            result = invariant.run_sync(contract, lambda task, said=answer: said, coverage=tracker)
            assert result.converged
        assert tracker.report().coverage.covered >= len(fields)

    yield work


def payments(fields: int) -> dict[str, Any]:
    """A request with a cap on each of a payment's amounts."""
    graph = {
        "nodes": [{"id": "planner", "type": "agent"}, {"id": "pay", "type": "effect"}],
        "edges": [{"from": "planner", "to": "pay", "mode": mode} for mode in ("DIRECT", "RETRY")],
    }
    caps = [cap(f"cap-{number}", "pay", f"amount{number}", 100) for number in range(fields)]
    return {"graph": graph, "invariants": caps, "evidence": []}


@scene("a tracker, fed by guarded calls", Way.PYTHON, 300, "calls")
def tracked_calls(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    guard = invariant.Guard()

    @guard.tool(contract="require amount is not above 100")
    def pay(amount: int, reference: int) -> str:
        return "paid"

    tracker = invariant.CoverageTracker.from_guard(guard)
    amounts = [draw.randint(1, 100) for _ in range(size)]

    def work() -> None:
        with guard.session("month"):
            for reference, amount in enumerate(amounts):
                assert pay(amount, reference) == "paid"
        assert tracker.report().coverage.covered

    yield work


def exercising(
    request: dict[str, Any], guard: invariant.Guard, contract: invariant.Contract | None
) -> Work:
    """What `coverage --exercise` does. Through a process, start-up would hide its growth."""

    def work() -> None:
        done = anyio.run(exercise, validate(request), guard, contract)
        assert resolve(done.request).status == "COVERED"

    return work


@scene("an exercise of a contract", Way.PYTHON, 10, "invariants and claims")
def exercised_contract(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    request = payments(size)
    for bound in request["invariants"]:
        bound["value"] = draw.randrange(10, 1000)
    rules = [f"require {one['field']} is not above {one['value']}" for one in request["invariants"]]
    yield exercising(request, invariant.Guard(), invariant.Contract("\n".join(rules)))


@scene("an exercise of a guard", Way.PYTHON, 10, "invariants and tools")
def exercised_guard(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    guard = invariant.Guard()
    nodes, edges, caps = [{"id": "planner", "type": "agent"}], [], []
    for number in range(size):
        tool, most = f"pay{number}", draw.randrange(10, 1000)
        guard.tool(f"require amount is not above {most}", name=tool)(lambda amount: "paid")
        nodes.append({"id": tool, "type": "effect"})
        edges.append({"from": "planner", "to": tool, "mode": "DIRECT"})
        caps.append(cap(f"cap-{number}", tool, "amount", most))
    request = {"graph": {"nodes": nodes, "edges": edges}, "invariants": caps, "evidence": []}
    yield exercising(request, guard, None)


TESTS = """
import pytest

@pytest.mark.parametrize("amount", {amounts})
def test_a_payment(invariant_tracker, amount):
    pay = invariant_tracker.effect("pay")(lambda amount0: "paid")
    with invariant_tracker.scope():
        assert pay(amount) == "paid"
"""


@scene("the pytest plugin", Way.COMMAND_LINE, 100, "tests")
def measured_tests(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    amounts = [draw.randint(1, 100) for _ in range(size)]
    (folder / "request.json").write_text(json.dumps(payments(1)))
    (folder / "test_payments.py").write_text(TESTS.format(amounts=amounts))
    # Other installed plugins would add only to the start-up.
    plugins = ("--disable-plugin-autoload", "-p", "liminate_invariant._pytest")
    pytest = [sys.executable, "-m", "pytest", "-q", *plugins, "--invariant-cov=request.json"]

    def work() -> None:
        shown = subprocess.check_output(pytest, cwd=folder, text=True)
        assert f"{size} passed" in shown
        assert "No test gave evidence" not in shown

    yield work
