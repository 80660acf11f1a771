"""Does feedback get more right answers from a real model than asking again does?

The target: the default gets 10 points more right than plain retrying, and is wrongly accepted no
more often. Tasks go by turns to a half for tuning and a half for reporting.
"""

import argparse
import sys
from pathlib import Path

import anyio
import instructions
import invoices
import openai
import queries
from methods import IDEAS, METHODS
from model import Model
from table import meets_target, show
from trials import SLOTS, Trial, measure

from tools import llama
from tools.install import Unavailable


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ifeval", type=Path, help="the folder of IFEval's input_data.jsonl")
    parser.add_argument("--model", choices=["360M", "1.7B"], default="360M")
    parser.add_argument(
        "--tasks", type=int, choices=range(1, 49), default=24, metavar="N", help="of each family"
    )
    parser.add_argument("--tune", action="store_true", help="try the ideas, on the other half")
    options = parser.parse_args()
    if not (options.ifeval / "input_data.jsonl").is_file():
        parser.error(f"There is no input_data.jsonl in {options.ifeval}.")
    return options


async def run(url: str, options: argparse.Namespace) -> dict[str, list[Trial]]:
    families = instructions.tasks(options.ifeval), queries.tasks(), invoices.tasks()
    start, methods, calls = (0, METHODS | IDEAS, 2) if options.tune else (1, METHODS, 3)
    tasks = [task for family in families for task in family[start::2][: options.tasks]]
    async with openai.AsyncOpenAI(base_url=url, api_key="unused", timeout=None) as client:
        return await measure(Model(client, options.model), methods, tasks, calls)


def main() -> None:
    options = arguments()
    try:
        with llama.serving(options.model, slots=SLOTS, four_bit=True) as url:
            methods = anyio.run(run, url, options)
    except Unavailable as error:
        sys.exit(str(error))
    show("all", methods)
    for family in dict.fromkeys(trial.family for trial in methods["default"]):
        show(family, {name: [t for t in ts if t.family == family] for name, ts in methods.items()})
    if not options.tune and not meets_target(methods):
        sys.exit("The target is missed.")


if __name__ == "__main__":
    main()
