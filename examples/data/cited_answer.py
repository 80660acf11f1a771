"""Answers from retrieved passages, with a quote and citations that are really there."""

from collections.abc import Callable

from pydantic import BaseModel

import liminate_invariant as invariant


class Answer(BaseModel):
    text: str
    quote: str
    cites: list[str]


CONTRACT = """
require source contains quote
require count cites is above 0
require each c in cites known includes c
"""


def answer(model: Callable[[str], str], question: str, passages: dict[str, str]) -> Answer | None:
    given = {"source": "\n".join(passages.values()), "known": list(passages)}
    goal = f"{question}\nPassages: {passages}"
    agent = invariant.simple(model)
    result = invariant.run_sync(CONTRACT, agent, goal, output=Answer, given=given)
    return result.output if result else None


if __name__ == "__main__":
    found = {"returns": "Goods may be returned within 30 days.", "post": "Postage is free."}
    replies = iter(
        [
            '{"text": "60 days.", "quote": "within 60 days", "cites": ["faq"]}',
            '{"text": "30 days.", "quote": "within 30 days", "cites": ["returns"]}',
        ]
    )
    print(repr(answer(lambda _: next(replies), "How long do I have to return goods?", found)))
