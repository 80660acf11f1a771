"""One large result: saving and opening it, resuming and replaying it, and each report of it."""

import json
from collections.abc import Iterator
from pathlib import Path
from random import Random

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent

from ..scene import Way, Work, command, scene

CAP = "require refund is not above 100"
CYCLES = 5


def run_of_records(size: int, draw: Random) -> invariant.InvariantResult:
    """A run that did not converge, with `size` records in each of its answers."""
    answers = []
    for cycle in range(1, CYCLES + 1):
        lines = []
        for number in range(size):
            note = f"Part {number} of the order. " * 7
            lines.append({"sku": f"item-{number}", "note": note, "price": draw.randrange(9999) / 4})
        answers.append({"refund": 100 + cycle, "lines": lines})
    return invariant.run_sync(CAP, ScriptedAgent(*answers), max_cycles=CYCLES)


def caps(size: int, most: int) -> str:
    return "\n".join(f"require gauge-{number} is not above {most}" for number in range(size))


def run_of_claims(size: int, draw: Random) -> invariant.InvariantResult:
    """A run of two cycles, in each of which every second claim fails."""
    answers = []
    for _ in range(2):
        readings = [draw.randrange(100) + number % 2 * 101 for number in range(size)]
        answers.append({f"gauge-{number}": value for number, value in enumerate(readings)})
    return invariant.run_sync(caps(size, 100), ScriptedAgent(*answers), max_cycles=2)


def save(result: invariant.InvariantResult, folder: Path) -> None:
    (folder / "run.json").write_text(result.model_dump_json(indent=2))
    (folder / "run.limn").write_text(result.contract)


@scene("a result, saved and opened", Way.PYTHON, 2000, "records")
def saved_and_opened(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    result = run_of_records(size, draw)

    def work() -> None:
        opened = invariant.InvariantResult.model_validate_json(result.model_dump_json())
        assert len(opened.answer["lines"]) == size

    yield work


@scene("`resume` of a saved result", Way.COMMAND_LINE, 1000, "records")
def resume_command(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    save(run_of_records(size, draw), folder)
    (folder / "refunds.py").write_text("def agent(task):\n    return {'refund': 0}\n")
    options = ("--agent", "refunds:agent", "--more-cycles", "1", "--save", "next.json")
    yield lambda: command(folder, "resume", "run.json", "run.limn", *options)


@scene("`adopt` from a saved result", Way.COMMAND_LINE, 400, "claims")
def adopt_command(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    rules = [f"when gauge-{one} is below 0\n  require gauge-{1 - one} is 0" for one in (0, 1)]
    save(run_of_claims(size, draw).model_copy(update={"new_handlers": rules}), folder)

    def work() -> None:
        command(folder, "adopt", "run.json", "run.limn", "--write")
        assert (folder / "run.limn").read_text().count("when ") == len(rules)

    yield work


@scene("a replay", Way.PYTHON, 400, "claims")
def replay(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    result = run_of_claims(size, draw)
    # A contract that was compiled before would come from a cache.
    looser = caps(size, draw.randrange(1000, 1_000_000))

    def work() -> None:
        assert invariant.replay(result, looser).converged

    yield work


@scene("a replay", Way.COMMAND_LINE, 400, "claims")
def replay_command(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    save(run_of_claims(size, draw), folder)
    (folder / "looser.limn").write_text(caps(size, 1000))

    def work() -> None:
        printed = command(folder, "replay", "run.json", "looser.limn", "--json", status=1)
        assert json.loads(printed)["converged"]

    yield work


@scene("a report on the terminal", Way.COMMAND_LINE, 500, "claims")
def terminal_report(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    result = run_of_claims(size, draw)
    save(result, folder)

    def work() -> None:
        assert f"gauge-{size - 1}" in command(folder, "runs", "show", "run.json", result.run_id)

    yield work


@scene("a report as HTML, Markdown and JUnit XML", Way.COMMAND_LINE, 800, "claims")
def written_reports(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    save(run_of_claims(size, draw), folder)
    options = ("--html", "run.html", "--markdown", "run.md", "--junit", "run.xml")

    def work() -> None:
        command(folder, "report", "run.json", *options)
        for name in options[1::2]:
            assert "gauge-1" in (folder / name).read_text()

    yield work
