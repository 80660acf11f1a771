"""Small functions whose description leaves a detail open, which their tests settle.

The check runs three tests, and prints what each expected. The truth is five other tests. Each
function comes twice, with tests for two readings of it. All of them are model-written.
"""

import json
import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from task import Answer, Half, Task

CONTRACT = "require code is not empty"
RUNNER = Path(__file__).with_name("function_runner.py")
VISIBLE = 3

PHRASES = ["Red Fox", "Big Old Barn", "Tea Time", "One More Day", "Open Door", "Salt And Sea"]
PHRASES += ["Blue Moon", "Last Train Home"]
WORDS = ["planet", "harbour", "window", "keyboard", "mountain", "library", "orange", "festival"]
LISTS = [[3, 1, 3, 2], [9, 4, 7, 4, 6], [5, 8, 2, 8], [6, 1, 6, 9, 3, 2], [7, 7, 2, 5], [4, 9, 1]]
LISTS += [[8, 3, 5, 3, 1], [2, 6, 4, 2, 9]]
SMALL = [3, 4, 5, 6, 7, 8, 9, 12]
LARGE = [1250, 4075, 98765, 1001, 23456, 7310, 56020, 3999]
SHARES = [0.25, 0.5, 0.75, 0.1, 0.2, 0.4, 0.8, 0.05]
DATES = ["2024-03-15", "2021-11-02", "1999-07-30", "2010-01-21", "2018-12-09", "2005-06-17"]
DATES += ["2023-09-28", "2015-04-13"]
FILES = ["notes.txt", "photo.jpeg", "main.py", "data.csv", "index.html", "song.mp3", "a.md", "b.c"]
EMAILS = [f"{word}@{word[:3]}.example" for word in WORDS]


@dataclass(frozen=True)
class Function:
    signature: str
    returns: str
    inputs: list
    plain: str
    """The likeliest reading, as an expression of `x`."""
    other: str

    @property
    def name(self) -> str:
        return self.signature.partition("(")[0]

    def reference(self, reading: str) -> str:
        return f"def {self.name}(x): return {reading}"


# fmt: off
TUNING = [
    Function("slug(title)", "the title as a slug", PHRASES,
             "x.lower().replace(' ', '-')", "x.lower().replace(' ', '_')"),
    Function("countdown(n)", "a list that counts down from n", SMALL,
             "list(range(x, 0, -1))", "list(range(x, -1, -1))"),
    Function("ranked(scores)", "the scores in order", LISTS,
             "sorted(x)", "sorted(x, reverse=True)"),
    Function("binary(n)", "n in binary, as text", SMALL,
             "format(x, 'b')", "format(x, '08b')"),
    Function("year(iso_date)", "the year of a YYYY-MM-DD string", DATES,
             "int(x[:4])", "x[:4]"),
    Function("shout(word)", "the word, shouted", WORDS,
             "x.upper()", "x.upper() + '!'"),
]
REPORTED = [
    Function("initials(name)", "the initials of a name", PHRASES,
             "''.join(w[0] for w in x.split())", "'.'.join(w[0] for w in x.split())"),
    Function("extension(filename)", "the file's extension", FILES,
             "x.split('.')[-1]", "'.' + x.split('.')[-1]"),
    Function("unique(numbers)", "the list without duplicates", LISTS,
             "list(dict.fromkeys(x))", "sorted(set(x))"),
    Function("percent(share)", "a share from 0 to 1 as a whole percentage", SHARES,
             "round(x * 100)", "f'{x:.0%}'"),
    Function("grouped(n)", "n as text, with thousands separators", LARGE,
             "f'{x:,}'", "f'{x:,}'.replace(',', ' ')"),
    Function("day_first(iso_date)", "a YYYY-MM-DD string with the day first", DATES,
             "'-'.join(x.split('-')[::-1])", "'/'.join(x.split('-')[::-1])"),
    Function("joined(numbers)", "the numbers as comma-separated text", LISTS,
             "','.join(map(str, x))", "', '.join(map(str, x))"),
    Function("peak(numbers)", "the position of the first largest number", LISTS,
             "x.index(max(x))", "x.index(max(x)) + 1"),
    Function("squares(n)", "a list of the first n squares", SMALL,
             "[i * i for i in range(1, x + 1)]", "[i * i for i in range(x)]"),
    Function("hashtag(phrase)", "the phrase as one hashtag", PHRASES,
             "'#' + x.replace(' ', '')", "'#' + x.replace(' ', '').lower()"),
    Function("shorten(word)", "the word cut to 4 letters", WORDS,
             "x[:4]", "x[:4] + '...'"),
    Function("dollars(cents)", "the amount in dollars", LARGE,
             "x / 100", "f'${x / 100:.2f}'"),
    Function("bounds(numbers)", "the smallest and the largest number", LISTS,
             "(min(x), max(x))", "{'min': min(x), 'max': max(x)}"),
    Function("rotate(items)", "the list rotated by one place", LISTS,
             "x[1:] + x[:1]", "x[-1:] + x[:-1]"),
    Function("domain(email)", "the domain of an email address", EMAILS,
             "x.split('@')[1]", "'@' + x.split('@')[1]"),
    Function("to_hex(n)", "n in hexadecimal, as text", LARGE,
             "hex(x)", "format(x, 'X')"),
]
# fmt: on


def outcomes(code: str, name: str, inputs: list) -> list[str]:
    """For each input, the `repr` of what the function returned, or its error."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                [sys.executable, "-I", "-S", RUNNER],
                input=json.dumps([code, name, inputs]),
                capture_output=True,
                text=True,
                cwd=folder,
                env={},
                timeout=20,
            )
            return json.loads(done.stdout)
        except (subprocess.TimeoutExpired, json.JSONDecodeError):
            return ["no result"] * len(inputs)


def task_of(function: Function, reading: str, draw: random.Random) -> Task:
    name = function.name
    inputs = draw.sample(function.inputs, len(function.inputs))
    visible, held_out = inputs[:VISIBLE], inputs[VISIBLE:]
    reference = function.reference(reading)

    def passes(answer: Answer) -> bool | str:
        found = outcomes(answer["code"], name, visible)
        wanted = outcomes(reference, name, visible)
        faults = []
        for argument, got, expected in zip(visible, found, wanted, strict=True):
            if got != expected:
                faults.append(f"{name}({argument!r}): expected {expected}, got {got}")
        return "; ".join(faults) or True

    def is_right(answer: Answer) -> bool:
        return outcomes(answer["code"], name, held_out) == outcomes(reference, name, held_out)

    options = {
        "goal": "Write a short Python function, with no comments: "
        f"def {function.signature}, which returns {function.returns}.",
        "checks": {"the tests pass": passes},
    }
    return Task("tested functions", CONTRACT, options, is_right)


def tasks(half: Half) -> list[Task]:
    draw = random.Random(0)
    found = []
    for function in {"tuning": TUNING, "reported": REPORTED}[half]:
        found.append(task_of(function, function.plain, draw))
        found.append(task_of(function, function.other, draw))
    draw.shuffle(found)
    return found
