"""Finds the JSON object that is a reply's answer."""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ..._models.exchange import AgentResponse, AgentTask, reason_to_decline, reported_error
from ..._models.values import letters_of, normalize_key
from ..._support.patterns import lazy_pattern
from ..._support.strict_json import BadJSON, loads, same
from ..coding.envelopes import is_event
from ..output import WRAPPER
from ..prompt import render_prompt
from .chat import parse_chat_reply
from .message import ModelReply, final_message, text_of
from .pieces import CUT_OFF, Piece, Unreadable, joined, split
from .prose import A_TOOL_CALL, check_afterword, check_lead_in

# A key whose value is written out, as opposed to code that computes one or a placeholder.
_LITERAL = lazy_pattern(
    r"""[{,\n]\s*+["'“‘]?+(?P<key>[\w -]*+)["'”’]?+[ \t]*+:"""
    r"""(?=\s*+(?:["'“‘\[{]|[$€£-]?+\d|true|false|\Z))""",
    re.IGNORECASE,
)
_FENCED = lazy_pattern(
    r"(?P<mark>`{3,}+|~{3,}+)(?:[^\n`\[{]*+\n|[^\n`\[{]++\{[^\n`]*+\n|json)?+(?P<body>.*?)"
    r"(?<![`~])(?P=mark)[`~]*+",
    re.DOTALL | re.IGNORECASE,
)
_STRING = lazy_pattern(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def parse_reply(text: ModelReply, task: AgentTask) -> AgentResponse:
    """The JSON object in a reply, given as text or as a list of content blocks.

    No text makes it raise: what cannot be read, could be read in two ways or has more than
    1,000,000 characters gives a response whose `problem` says so. Where the task wants no value,
    no reply is a problem. In a chat's turn, the whole final message is the value `reply`.

    Args:
        text: The model's reply.
        task: The task that it answers, which says what names are wanted.
    """
    if task.is_chat:
        return parse_chat_reply(text)
    try:
        return _read(_pieces_of(text_of(text), task), task)
    except Unreadable as why:
        if task.output_schema is not None:
            request = "one JSON object that fits the schema"
        elif task.wanted:
            keys = ", ".join(f'"{name}" ({kind})' for name, kind in task.wanted.items())
            request = f"one complete JSON object with {keys}"
        elif task.checks:
            request = "one JSON object"
        else:
            return AgentResponse()
        return AgentResponse(problem=f"{why} Reply with {request}.")


def _pieces_of(text: str, task: AgentTask) -> list[Piece]:
    with contextlib.suppress(BadJSON):
        # The usual reply is one object, in which a quotation of the prompt is only a value.
        whole = loads(text)
        if isinstance(whole, dict) and not is_event(whole):
            return [Piece("json", text)]
    prompts = [render_prompt(task)]
    if task.failures:
        prompts.append(render_prompt(task, terse=True))
    return split(final_message(text, prompts))


def _read(pieces: list[Piece], task: AgentTask) -> AgentResponse:
    objects = dict(objects_in(pieces))
    for found in objects.values():
        reason = reason_to_decline(found, task)
        if reason:
            return AgentResponse(declined=reason)
    if not task.wanted and not task.checks and task.output_schema is None:
        return AgentResponse(_report(list(objects.values()), task.measured))
    if task.output_schema is not None and list(task.wanted) == [WRAPPER]:
        # For a type that is no object, such as a list, the key around the value may be left out.
        with contextlib.suppress(BadJSON):
            bare = loads(unfenced(joined(pieces).strip()))
            if not (isinstance(bare, dict) and WRAPPER in bare):
                return AgentResponse({WRAPPER: bare})
    answer = _answer(pieces, objects, {letters_of(name): name for name in task.wanted})
    error = reported_error(answer, task)
    if error:
        raise Unreadable(error)
    return AgentResponse(answer)


def objects_in(pieces: list[Piece]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each valid object that is not a CLI's event, with the index of its piece."""
    for index, piece in enumerate(pieces):
        if piece.kind == "json":
            with contextlib.suppress(BadJSON):
                found = unlisted(loads(piece.text))
                if isinstance(found, dict) and not is_event(found):
                    yield index, found


def _answer(
    pieces: list[Piece], objects: dict[int, dict[str, Any]], wanted: Mapping[str, str]
) -> dict[str, Any]:
    """The object that has the most wanted names, or the last of them if several tie.

    `wanted` maps `letters_of(name)` to each wanted name.
    """
    _refuse_invalid_rivals(pieces, objects, wanted)
    if not objects:
        raise Unreadable(_why_no_object(pieces))
    place = max(objects, key=lambda index: (len(_wanted_in(objects[index], wanted)), index))
    answer = objects[place]
    for index, other in objects.items():
        if index != place:
            _refuse_disagreement(answer, other, wanted)
    before = pieces[:place]
    after = pieces[place + 1 :]
    for piece in after:
        if piece.kind == "json":
            _refuse_nested_rival(piece, wanted)
    if _is_a_tool_call(answer, wanted) or _is_inside_invalid_json(before, after):
        raise Unreadable(A_TOOL_CALL)
    read = _wanted_in(answer, wanted)
    check_lead_in(before, read)
    check_afterword(after, answer, read)
    return answer


def _is_a_tool_call(found: dict[str, Any], wanted: Collection[str]) -> bool:
    """As in `{"name": "quote", "arguments": {}}`, unless the task asks for just such an object."""
    if found.keys().isdisjoint(("name", "tool", "function", "action")):
        return False
    keys = found.keys() & {"arguments", "args", "parameters", "input", "action_input"}
    return bool(wanted) and any(letters_of(key) not in wanted for key in keys)


def _is_inside_invalid_json(before: list[Piece], after: list[Piece]) -> bool:
    is_opened = any(piece.kind == "broken" for piece in before)
    return is_opened and joined(after).lstrip(", \t\r\n").startswith(("}", "]", ")"))


def _wanted_in(found: dict[str, Any], wanted: Mapping[str, str]) -> dict[str, Any]:
    return {wanted[letters_of(key)]: found[key] for key in found if letters_of(key) in wanted}


def _refuse_disagreement(
    answer: dict[str, Any], other: dict[str, Any], wanted: Mapping[str, str]
) -> None:
    """Raises `Unreadable` if `other` gives a wanted name a different value.

    It also raises if only `other` gives that name, since the value would otherwise count as absent.
    """
    given = _wanted_in(answer, wanted)
    for name, value in _wanted_in(other, wanted).items():
        if not same(given.get(name), value):
            raise Unreadable(f'The reply holds several JSON objects that disagree on "{name}".')


def _refuse_nested_rival(piece: Piece, wanted: Collection[str]) -> None:
    with contextlib.suppress(BadJSON):
        found = unlisted(loads(piece.text))
        on_top = isinstance(found, dict) and any(letters_of(key) in wanted for key in found)
        if not on_top and not is_event(found) and _gives_a_value(piece.text, wanted):
            raise Unreadable("The reply gives a wanted name again, nested in other JSON.")


def _refuse_invalid_rivals(
    pieces: list[Piece], objects: Collection[int], wanted: Collection[str]
) -> None:
    """JSON that is not valid may be the real answer, and a valid object only a draft."""
    for index, piece in enumerate(pieces):
        if index in objects or piece.kind not in ("json", "broken"):
            continue
        text = _meant_as_json(pieces, index)
        if _gives_a_value(text, wanted):
            fault = fault_in(text)
            if fault:
                raise Unreadable(fault)


def _why_no_object(pieces: list[Piece]) -> str:
    for index, piece in enumerate(pieces):
        if piece.kind in ("json", "broken"):
            fault = fault_in(_meant_as_json(pieces, index))
            if fault:
                return fault
    return "The reply holds no JSON object."


def _meant_as_json(pieces: list[Piece], index: int) -> str:
    """A broken piece ends where its fault begins, so the prose after it holds the rest."""
    if pieces[index].kind == "json":
        return pieces[index].text
    rest = pieces[index + 1].text
    return pieces[index].text + (rest[: rest.rfind("}") + 1] or rest)


def _gives_a_value(text: str, wanted: Collection[str]) -> bool:
    return any(letters_of(found["key"]) in wanted for found in _LITERAL.finditer(text))


def fault_in(text: str) -> str | None:
    """Why the text is not valid JSON, or None if it is valid."""
    try:
        loads(text)
    except BadJSON as error:
        marks = _STRING.sub("", text)
        if marks.count("{") + marks.count("[") > marks.count("}") + marks.count("]"):
            return CUT_OFF
        return f"The JSON in the reply is not valid: {error}."
    return None


def _report(objects: list[dict[str, Any]], measured: Collection[str]) -> dict[str, Any]:
    """What an agent says of work that probes measure: its last object about one of their names."""
    names = set(map(normalize_key, measured))
    for found in objects[::-1]:
        if not names.isdisjoint(map(normalize_key, found)):
            return found
    return objects[-1] if objects else {}


def unfenced(text: str) -> str:
    fenced = _FENCED.fullmatch(text)
    return fenced["body"].strip() if fenced else text


def unlisted(found: Any) -> Any:
    """Models often put their one object in a list."""
    if isinstance(found, list) and len(found) == 1 and isinstance(found[0], dict):
        return found[0]
    return found
