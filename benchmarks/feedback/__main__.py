"""Does feedback get more right answers from a real model than asking again does?

The target, on tasks where the ground knows something that the prompt does not: the default gets 15
points more right than plain retrying, and is wrongly accepted no more often.
"""

import argparse
import math
import sys
from itertools import zip_longest
from pathlib import Path

import anyio
import drift
import functions
import guarded
import instructions
import invoices
import openai
import queries
from methods import BASELINE, METHODS, RIVALS
from model import Model
from table import meets_target, show
from task import Half, Task, every_other
from trials import SLOTS, Row, measure

from tools import llama
from tools.install import Unavailable

MODEL = "3B"
CALLS = 3
INFORMING = ("drifted schemas", "tested functions", "guarded calls")
OTHERS_EACH = 16


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ifeval", type=Path, help="the folder of IFEval's input_data.jsonl")
    parser.add_argument("--tasks", type=int, metavar="N", help="run only the first N tasks")
    parser.add_argument("--minutes", type=float, default=math.inf, help="then start no more tasks")
    parser.add_argument("--rivals", action="store_true", help="also try other styles of feedback")
    parser.add_argument("--tune", action="store_true", help="use the tuning half, with one retry")
    options = parser.parse_args()
    if not (options.ifeval / "input_data.jsonl").is_file():
        parser.error(f"There is no input_data.jsonl in {options.ifeval}.")
    if options.tasks is not None and options.tasks < 1:
        parser.error("--tasks must be at least 1.")
    return options


def interleaved(*families: list[Task]) -> list[Task]:
    """The families take turns, so that a run that is cut short has as many of each."""
    tasks = []
    for turn in zip_longest(*families):
        tasks += [task for task in turn if task]
    return tasks


def tasks_of(half: Half, ifeval: Path) -> list[Task]:
    informing = [drift.tasks(half), functions.tasks(half), guarded.tasks(half)]
    if half == "tuning":
        return interleaved(*informing)
    others = []
    for family in instructions.tasks(ifeval), queries.tasks(), invoices.tasks():
        others.append(every_other(family, half)[:OTHERS_EACH])
    return interleaved(*informing, interleaved(*others))


async def run(url: str, options: argparse.Namespace) -> list[Row]:
    methods = METHODS
    if options.rivals:
        methods = METHODS | RIVALS
    half, calls = "reported", CALLS
    if options.tune:
        half, calls = "tuning", 2
    tasks = tasks_of(half, options.ifeval)[: options.tasks]
    async with openai.AsyncOpenAI(base_url=url, api_key="unused", timeout=None) as client:
        return await measure(Model(client, MODEL), methods, tasks, calls, options.minutes)


def main() -> None:
    options = arguments()
    try:
        with llama.serving(MODEL, slots=SLOTS, four_bit=True) as url:
            rows = anyio.run(run, url, options)
    except Unavailable as error:
        sys.exit(str(error))
    informing = [row for row in rows if row[BASELINE].family in INFORMING]
    others = [row for row in rows if row[BASELINE].family not in INFORMING]
    show("the ground knows more than the prompt", informing)
    show("the prompt says it all", others)
    for family in sorted({row[BASELINE].family for row in rows}):
        show(family, [row for row in rows if row[BASELINE].family == family])
    if not options.tune and not meets_target(informing):
        sys.exit("The target is missed.")


if __name__ == "__main__":
    main()
