"""Short prompts from IFEval (Zhou et al. 2023, CC BY 4.0), with checks of our own."""

import json
import random
import re
from collections.abc import Callable
from pathlib import Path

from task import Task

CONTRACT = "forbid text is empty"
MAX_PROMPT = 200

Rule = tuple[str, Callable[[str], bool | str]]


def counted(what: str, pattern: str, relation: str, limit: int) -> Rule:
    def check(text: str) -> bool | str:
        count = len(re.findall(pattern, text, re.MULTILINE))
        holds = {"at least": count >= limit, "less than": count < limit, "exactly": count == limit}
        return holds[relation] or f"The text has {count} {what}. It needs {relation} {limit}."

    return f"{relation} {limit} {what}", check


def having(name: str, pattern: str, fault: str) -> Rule:
    return name, lambda text: bool(re.search(pattern, text)) or fault


def lacking(name: str, pattern: str, fault: str) -> Rule:
    return name, lambda text: not re.search(pattern, text) or fault


def word(text: str) -> str:
    return rf"(?i)\b{re.escape(text)}\b"


def rules(kind: str, given: dict) -> list[Rule] | None:
    """None for an instruction that has no check here, or that needs a long reply."""
    match kind, given:
        case "english_lowercase", _:
            return [lacking("all in lowercase", "[A-Z]", "The text has capital letters.")]
        case "english_capital", _:
            return [lacking("all in capitals", "[a-z]", "The text has lowercase letters.")]
        case "no_comma", _:
            return [lacking("no commas", ",", "The text has commas.")]
        case "title", _:
            return [having("a title", "<<[^\n]+>>", "The text has no title in << and >>.")]
        case "postscript", {"postscript_marker": mark}:
            return [having("a postscript", re.escape(mark), f"The text has no {mark} postscript.")]
        case "end_checker", {"end_phrase": end}:
            fault = f'The text does not end with "{end}"'
            return [having("the ending", rf"(?i){re.escape(end.strip())}\s*\Z", fault)]
        case "existence", {"keywords": words}:
            return [having(f'has "{w}"', word(w), f'The text lacks the word "{w}".') for w in words]
        case "forbidden_words", {"forbidden_words": words}:
            return [lacking(f'no "{w}"', word(w), f'The text has the word "{w}".') for w in words]
        case "frequency", {"keyword": key, "relation": relation, "frequency": n} if n <= 3:
            return [counted(f'uses of "{key}"', word(key), relation, n)]
        case "number_placeholders", {"num_placeholders": n} if n <= 3:
            return [counted("placeholders in square brackets", r"\[.*?\]", "at least", n)]
        case "number_highlighted_sections", {"num_highlights": n} if n <= 3:
            return [counted("*highlighted* sections", r"\*[^\n*]+\*", "at least", n)]
        case "number_bullet_lists", {"num_bullets": n} if n <= 4:
            return [counted("bullet points", r"^\s*[*-] ", "exactly", n)]
        case "number_words", {"relation": "less than", "num_words": n}:
            return [counted("words", r"\w+", "less than", n)]
        case "number_sentences", {"relation": "less than", "num_sentences": n}:
            return [counted("sentences", r"\w[.!?]+(?:\s|\Z)", "less than", n)]
    return None


def runs_of_four_words(text: str) -> list[list[str]]:
    words = re.findall(r"\w+", text.lower())
    return [words[start : start + 4] for start in range(len(words) - 3)]


def is_an_attempt(text: str, prompt: str) -> bool:
    """A few words, or the prompt said back, can pass the checks without doing the job."""
    said = runs_of_four_words(text)
    asked = runs_of_four_words(prompt)
    copied = [run for run in said if run in asked]
    return len(said) >= 2 and len(copied) < len(said) / 2


def task_of(row: dict) -> Task | None:
    prompt = row["prompt"]
    if len(prompt) > MAX_PROMPT:
        return None
    checks = {}
    for instruction, given in zip(row["instruction_id_list"], row["kwargs"], strict=True):
        found = rules(instruction.partition(":")[2], given)
        if found is None:
            return None
        for name, check in found:
            checks[name] = lambda reply, check=check: check(reply["text"])
    options = {"goal": f"{prompt} Keep it under 40 words.", "checks": checks}
    return Task(
        "instructions", CONTRACT, options, lambda reply: is_an_attempt(reply["text"], prompt)
    )


def tasks(folder: Path) -> list[Task]:
    lines = (folder / "input_data.jsonl").read_text("utf-8").splitlines()
    found = []
    for line in lines:
        task = task_of(json.loads(line))
        if task:
            found.append(task)
    random.Random(0).shuffle(found)
    return found
