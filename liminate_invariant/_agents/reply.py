"""Makes an agent of a model: reads the values out of its reply, or says why that is not safe."""

import contextlib
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from .._models.errors import OptionError, did_you_mean
from .._models.exchange import Agent, AgentResponse, AgentTask
from .._models.values import normalize_key
from .._support.calls import call
from .._support.strict_json import BadJSON, loads, same
from .prompt import describe, render_prompt, render_value_prompt
from .scanning import Unreadable, scan

MAX_REPLY = 1_000_000

Reply = str | Sequence[object] | None

_KEY = re.compile(r"""[{,\n]\s*+["'“‘]?+([\w -]*+)["'”’]?+[ \t]*+(:)?""")
# Such as {"total": <number>} or {"total": ...}, which shows a form and gives no value.
_TEMPLATE = re.compile(r'\{(?:\s*+"[^"]*+"\s*+:\s*+(?:<[^<>]*+>|\.\.\.|…)\s*+,?+)++\s*+\}')
_FENCED = re.compile(r"```(?:json)?+(.*)```", re.DOTALL | re.IGNORECASE)


def parse_reply(text: Reply, task: AgentTask) -> AgentResponse:
    """The JSON object in a reply, given as text or as a list of content blocks.

    No text makes it raise: what cannot be read, could be read in two ways or has more than
    1,000,000 characters gives a response whose `problem` says so. Where the task wants no value,
    no reply is a problem.

    Args:
        text: The model's reply.
        task: The task that it answers, which says what names are wanted.
    """
    try:
        data = scan(text_of(text), data=True).data
        if not task.wanted:
            return AgentResponse(_boasts(data, task.measured))
        return AgentResponse(_answer(data, {normalize_key(name): name for name in task.wanted}))
    except Unreadable as why:
        if not task.wanted:
            return AgentResponse()
        keys = ", ".join(f'"{name}" ({kind})' for name, kind in task.wanted.items())
        return AgentResponse(problem=f"{why} Reply with one complete JSON object with {keys}.")


def parse_value(text: Reply, task: AgentTask, name: str) -> AgentResponse:
    """The whole reply, less its reasoning, as the value of one wanted or measured name."""
    kind = task.wanted.get(name)
    structured = kind is not None and kind.shape in ("list", "record")
    try:
        value = scan(text_of(text), data=structured).text.strip()
        if not value:
            raise Unreadable("The reply is empty.")
        if structured:
            return AgentResponse({name: _whole_json(value)})
    except Unreadable as why:
        if kind is None:
            return AgentResponse()
        return AgentResponse(problem=f"{why} Reply with only {name}: {describe(kind)}.")
    if kind is None and value.startswith(("{", "[", "```")):
        # A measured name's kind is not given, and a true report of a record is no misreport.
        with contextlib.suppress(Unreadable):
            return AgentResponse({name: _whole_json(value)})
    return AgentResponse({name: value})


def text_of(reply: Reply) -> str:
    if reply is None:  # What several SDKs give for a message without text.
        return ""
    if isinstance(reply, bytes | bytearray) or not isinstance(reply, Sequence):
        raise TypeError(
            f"A reply must be text or a list of content blocks, not {type(reply).__name__}."
        )
    text = reply if isinstance(reply, str) else "".join(map(_block_text, reply))
    if len(text) > MAX_REPLY:
        raise Unreadable(f"The reply is longer than {MAX_REPLY:,} characters.")
    return text.removeprefix("\ufeff")


def _block_text(block: object) -> str:
    if isinstance(block, str):
        return block
    kind, text = (
        block.get(field) if isinstance(block, Mapping) else getattr(block, field, None)
        for field in ("type", "text")
    )
    return text if kind in ("text", "output_text") and isinstance(text, str) else ""


def _whole_json(text: str) -> Any:
    fenced = _FENCED.fullmatch(text)
    try:
        return loads(fenced[1] if fenced else text)
    except BadJSON as error:
        raise Unreadable(f"The reply is not valid JSON: {error}.") from None


def _answer(data: list[str], wanted: Mapping[str, str]) -> dict[str, Any]:
    """The object with the most wanted names, provided that nothing else contradicts it."""
    best: dict[str, Any] | None = None
    most = 0
    given: dict[str, Any] = {}
    buried = False
    why = "The reply holds no JSON object."
    for text in data:
        if _TEMPLATE.fullmatch(text):
            continue
        relevant = any(colon and normalize_key(key) in wanted for key, colon in _KEY.findall(text))
        try:
            found = loads(text)
        except BadJSON as error:
            why = f"The JSON in the reply is not valid: {error}."
            if relevant:
                raise Unreadable(why) from None
            continue
        count = _note_values(found, wanted, given)
        # A wanted name deep inside later JSON may be the real answer, and `best` only a draft.
        buried = not count and (buried or (relevant and most > 0))
        if isinstance(found, dict) and count >= most:
            best, most = found, count
    if buried:
        raise Unreadable("The reply gives a wanted name again, nested in other JSON.")
    if best is None:
        raise Unreadable(why)
    return best


def _note_values(found: Any, wanted: Mapping[str, str], given: dict[str, Any]) -> int:
    """Adds an object's wanted values to those given so far, and counts them."""
    if not isinstance(found, dict):
        return 0
    # Two spellings inside one object are left to the contract, which knows that "5" is 5.
    values = {
        normalize_key(key): value for key, value in found.items() if normalize_key(key) in wanted
    }
    for key, value in found.items():
        if normalize_key(key) in given and not same(given[normalize_key(key)], value):
            raise Unreadable(
                "The reply holds several JSON objects that disagree on "
                f'"{wanted[normalize_key(key)]}".'
            )
    given.update(values)
    return len(values)


def _boasts(data: list[str], measured: Sequence[str]) -> dict[str, Any]:
    """The last object that speaks of a measured name, or else the last object."""
    names = {normalize_key(name) for name in measured}
    objects = []
    for text in data:
        with contextlib.suppress(BadJSON):
            if isinstance(found := loads(text), dict):
                objects.append(found)
    about = [found for found in objects if not names.isdisjoint(map(normalize_key, found))]
    return (about or objects or [{}])[-1]


def simple(
    fn: Callable[[str], Reply | Awaitable[Reply]], source: str | None = None, *, terse: bool = False
) -> Agent:
    """An agent that gives `fn`, sync or async, a prompt and reads its reply.

    Args:
        fn: A function from the prompt to the reply, which holds a JSON object of values.
        source: The name of an input. The whole reply is then that one value.
        terse: Word the feedback for a small model, as in `render_prompt`.
    """
    if not callable(fn):
        raise OptionError(f"simple() needs a function of the prompt, not {type(fn).__name__}.")
    if source is not None and not (isinstance(source, str) and source.strip()):
        raise OptionError(f"source must be the name of one of the contract's inputs: {source!r}.")
    if terse and source is not None:
        raise OptionError("terse= cannot be given with source=: it words a request for an object.")

    async def agent(task: AgentTask) -> AgentResponse:
        if source is None:
            return parse_reply(await call(fn, render_prompt(task, terse=terse)), task)
        name = _input_named(source, task)
        return parse_value(await call(fn, render_value_prompt(task, name)), task, name)

    return agent


def _input_named(source: str, task: AgentTask) -> str:
    names = {normalize_key(name): name for name in (*task.measured, *task.wanted)}
    if normalize_key(source) in names:
        return names[normalize_key(source)]
    hint = did_you_mean(normalize_key(source), names.values())
    raise OptionError(
        f"source={source!r} is not an input of the contract."
        + (hint or f" Its inputs are: {', '.join(names.values()) or 'none'}.")
    )
