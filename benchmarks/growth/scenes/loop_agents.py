"""Runs whose agent is a model, a team or another framework's."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

import liminate_invariant as invariant

from ..scene import Way, Work, scene
from .loop import QUANTITIES, assert_corrected, correcting, form, order_lines

WORDS = ["the", "order", "was", "checked", "against", "stock", "and", "`price`", '"as agreed"']


def prose(size: int, draw: Random) -> str:
    """About that many characters of paragraphs."""
    paragraphs = [" ".join(draw.choices(WORDS, k=60)) + "." for _ in range(size // 400 + 1)]
    return "\n\n".join(paragraphs)


def replying(*replies: str) -> Callable[[invariant.AgentTask], Any]:
    left = iter(replies)

    async def model(prompt: str) -> str:
        return next(left)

    return invariant.simple(model)


@scene("simple(): prompts and replies", Way.PYTHON, 400, "values")
def many_values(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    text, wrong, right = form(size, draw)
    contract = invariant.Contract(text)
    agent = replying(json.dumps(wrong), json.dumps(right))
    yield lambda: assert_corrected(invariant.run_sync(contract, agent, "Fill in the form."))


@scene("simple(): a reply that reasons first", Way.PYTHON, 80_000, "characters")
def long_reply(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    contract, wrong, right = form(10, draw)
    replies = [f"{prose(size, draw)}\n```json\n{json.dumps(one)}\n```" for one in (wrong, right)]
    agent = replying(*replies)
    yield lambda: assert_corrected(invariant.run_sync(contract, agent, prose(size, draw)))


@scene("simple(): a reply with a large answer", Way.PYTHON, 500, "records")
def large_reply(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    lines = order_lines(size, draw)
    wrong = [*lines[1:], lines[0] | {"quantity": 51}]
    replies = [f"Here it is:\n{json.dumps({'lines': one}, indent=2)}" for one in (wrong, lines)]
    agent = replying(*replies)
    yield lambda: assert_corrected(invariant.run_sync(QUANTITIES, agent))


@scene("a team", Way.PYTHON, 40, "members")
def team(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    text, wrong, right = form(3 * size, draw)
    contract, names, members = invariant.Contract(text), list(right), {}
    for number in range(size):
        owns = names[number::size]
        answers = [{name: answer[name] for name in owns} for answer in (wrong, right)]
        members[f"member {number}"] = invariant.Member(correcting(*answers), owns)
    yield lambda: assert_corrected(invariant.run_sync(contract, invariant.Team(members)))


@scene("a pydantic-ai agent that keeps its conversation", Way.PYTHON, 100, "messages")
def long_history(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart
    from pydantic_ai.models.function import FunctionModel

    from liminate_adapters.pydantic_ai import from_agent

    contract, wrong, right = form(10, draw)
    replies = iter([wrong, right])
    history: list[ModelRequest | ModelResponse] = []
    for _ in range(size // 2):
        history.append(ModelRequest([UserPromptPart(prose(300, draw))]))
        history.append(ModelResponse([TextPart(prose(300, draw))]))

    async def model(messages: list[object], info: object) -> ModelResponse:
        assert len(messages) > len(history)
        return ModelResponse([TextPart(json.dumps(next(replies)))])

    agent = from_agent(
        Agent(FunctionModel(model)),
        keep_conversation=True,
        message_history=history,
        output_type=str,
    )
    yield lambda: assert_corrected(invariant.run_sync(contract, agent))
