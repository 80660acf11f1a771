"""Makes an agent of a model: reads the values out of its reply, or says why that is not safe."""

import contextlib
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Annotated, Any

from .._models.errors import OptionError, did_you_mean
from .._models.exchange import Agent, AgentResponse, AgentTask, reason_to_decline
from .._models.validation import Function, Name, Wanted, checked
from .._models.values import normalize_key
from .._support.calls import call
from .._support.strict_json import BadJSON, loads, same
from .._support.text import one_line
from .afterword import check_afterword
from .echoes import ECHOED, repeats_request, without_echo
from .envelopes import envelope_of, is_event
from .output import WRAPPER
from .prompt import describe, render_prompt, render_value_prompt
from .reasoning import stops_in_thought
from .scanning import Data, Scanned, Unreadable, scan

MAX_REPLY = 1_000_000

Reply = str | Sequence[object] | None

_KEY = re.compile(
    r"""[{,\n]\s*+["'“‘]?+(?P<key>[\w -]*+)["'”’]?+[ \t]*+(?P<colon>:)?"""
    # A value that is written out, as opposed to code that computes one.
    r"""(?P<literal>(?=\s*+(?:["'“‘\[{]|[$€£\d.-]++\s*+(?:[,}]|\Z)|true|false)))?""",
    re.IGNORECASE,
)
# Such as {"total": <number>} or {"total": ...}, which shows a form and gives no value.
_TEMPLATE = re.compile(r'\{(?:\s*+"[^"]*+"\s*+:\s*+(?:<[^<>]*+>|\.\.\.|…)\s*+,?+)++\s*+\}')
_FENCED = re.compile(
    r"(?P<mark>`{3,}+|~{3,}+)(?:[^\n`\[{]*+\n|[^\n`\[{]++\{[^\n`]*+\n|json)?+(?P<body>.*?)"
    r"(?<![`~])(?P=mark)[`~]*+",
    re.DOTALL | re.IGNORECASE,
)
_DECORATED = re.compile(
    r"""(?P<mark>\*\*?+|`|")(?P<plain>[^*`"\n]++)(?P=mark)|“(?P<curled>[^“”\n]++)”"""
    r"|<(?P<tag>answer|response|output|solution)>(?P<tagged>[^<\n]++)</(?P=tag)>"
)
_AFTER_ANSWER = " \t\r\n`~*.!>"
_CUT_OFF = "The JSON in the reply is cut off: a bracket or a quote is never closed."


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
        said = _without_echoes(_unwrapped(text_of(text)), task)
        scanned = scan(said, data=True)
        if reason := _declined(scanned.data, task):
            return AgentResponse(declined=reason)
        if task.output_schema is not None and (bare := _bare_output(scanned.text, task)):
            return bare
        if not task.wanted and not task.checks and task.output_schema is None:
            return AgentResponse(_boasts(scanned.data, task.measured))
        if scanned.text.strip() == said.strip() and stops_in_thought(said):
            raise Unreadable("The reply is cut off in its reasoning.")
        answer = _answer(scanned, {normalize_key(name): name for name in task.wanted})
        _check_absences(answer, scanned, task)
        return AgentResponse(answer)
    except Unreadable as why:
        if task.output_schema is not None:
            return AgentResponse(problem=f"{why} Reply with one JSON object that fits the schema.")
        if not task.wanted:
            return AgentResponse(
                problem=f"{why} Reply with one JSON object." if task.checks else None
            )
        keys = ", ".join(f'"{name}" ({kind})' for name, kind in task.wanted.items())
        return AgentResponse(problem=f"{why} Reply with one complete JSON object with {keys}.")


def parse_value(text: Reply, task: AgentTask, name: str) -> AgentResponse:
    """The whole reply, less its reasoning, as the value of one wanted or measured name."""
    kind = task.wanted.get(name)
    structured = kind is not None and kind.shape in ("list", "record")
    try:
        prompt = render_value_prompt(task, name)
        value = scan(without_echo(_unwrapped(text_of(text)), prompt), data=structured).text
        if repeats_request(value, prompt):
            raise Unreadable(ECHOED)
        if reason := _declined([Data(_unfenced(value), closed=True, quoted=False)], task):
            return AgentResponse(declined=reason)
        # A longer text keeps its fence, which a rule may ask for.
        if structured or "\n" not in _unfenced(value):
            value = _unfenced(value)
        value = value if structured else _undecorated(value)
        if not value:
            raise Unreadable("The reply is empty.")
        if kind is not None and structured:
            found = _whole_json(value)
            return AgentResponse({name: _unlisted(found) if kind.shape == "record" else found})
    except Unreadable as why:
        if kind is None:
            return AgentResponse()
        return AgentResponse(problem=f"{why} Reply with only {name}: {describe(kind)}.")
    with contextlib.suppress(BadJSON):
        found = loads(_unfenced(value)) if _unfenced(value).startswith(("{", "[")) else value
        keys = found if isinstance(found, dict) else ()
        if own := {key: found[key] for key in keys if normalize_key(key) == normalize_key(name)}:
            return AgentResponse(own)
        if kind is None:  # A measured name's, and a true report of a record is no misreport.
            return AgentResponse({name: found})
    return AgentResponse({name: value})


def _undecorated(value: str) -> str:
    """As it stands, **done** would pass `forbid status is "done"`."""
    while found := _DECORATED.fullmatch(value):
        value = (found["plain"] or found["curled"] or found["tagged"]).strip()
    return value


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
    kind, text, thought = (
        block.get(field) if isinstance(block, Mapping) else getattr(block, field, None)
        for field in ("type", "text", "thought")
    )
    # Bedrock's and Gemini's blocks have no type, and Gemini's reasoning is text with a flag.
    said = kind in (None, "text", "output_text") and not thought
    return text if said and isinstance(text, str) else ""


def _unwrapped(text: str) -> str:
    """The model's message, where the text is what an agent's CLI prints around one."""
    if '"type"' not in text and '"stats"' not in text and '"session_id"' not in text:
        return text
    try:
        envelope = envelope_of(_values(scan(text, data=True).data))
    except Unreadable:
        return text
    if envelope is not None and envelope.error:
        raise Unreadable(f"The agent's program gave no answer: {one_line(envelope.error)}")
    return text if envelope is None else envelope.text


def _without_echoes(text: str, task: AgentTask) -> str:
    with contextlib.suppress(BadJSON):
        if isinstance(loads(text), dict):  # The usual reply, in which a quotation is a value.
            return text
    prompts = {render_prompt(task, terse=terse) for terse in {False, bool(task.failures)}}
    return min((without_echo(text, prompt) for prompt in sorted(prompts)), key=len)


def _declined(data: list[Data], task: AgentTask) -> str | None:
    objects = (found for found in map(_unlisted, _values(data)) if isinstance(found, dict))
    return next(filter(None, (reason_to_decline(found, task) for found in objects)), None)


def _bare_output(text: str, task: AgentTask) -> AgentResponse | None:
    """For a type that is no object, such as a list, the value without the key around it."""
    if list(task.wanted) == [WRAPPER]:
        with contextlib.suppress(BadJSON):
            found = loads(_unfenced(text.strip()))
            wrapped = isinstance(found, dict) and WRAPPER in found
            return AgentResponse(found if wrapped else {WRAPPER: found})
    return None


def _unfenced(text: str) -> str:
    return fenced["body"].strip() if (fenced := _FENCED.fullmatch(text)) else text


def _unlisted(found: Any) -> Any:
    """Models often put their one object in a list."""
    alone = isinstance(found, list) and len(found) == 1 and isinstance(found[0], dict)
    return found[0] if alone else found


def _whole_json(text: str) -> Any:
    try:
        return loads(text)
    except BadJSON as error:
        data = scan(text, data=True).data
        cut = data and not data[-1].closed
        raise Unreadable(_CUT_OFF if cut else f"The reply is not valid JSON: {error}.") from None


def _values(data: list[Data]) -> list[Any]:
    values = []
    for piece in data:
        with contextlib.suppress(BadJSON):
            if not piece.quoted:
                values.append(loads(piece.text))
    return values


def _answer(scanned: Scanned, wanted: Mapping[str, str]) -> dict[str, Any]:
    """The object with the most wanted names, provided that nothing else contradicts it."""
    best: dict[str, Any] | None = None
    most, written = 0, ""
    given: dict[str, Any] = {}
    buried = False
    why = "The reply holds no JSON object."
    for piece in _without_quotations(scanned, wanted):
        relevant = bool(_wanted_keys(piece.text, wanted))
        if not piece.closed and (relevant or not piece.quoted):
            raise Unreadable(_CUT_OFF)
        try:
            found = _unlisted(loads(piece.text))
        except BadJSON as error:
            why = f"The JSON in the reply is not valid: {error}."
            if relevant:
                raise Unreadable(why) from None
            continue
        if is_event(found):
            continue
        count = _note_values(found, wanted, given)
        # A wanted name deep inside later JSON may be the real answer, and `best` only a draft.
        buried = not count and (buried or (relevant and most > 0))
        if isinstance(found, dict) and count >= most and not piece.quoted:
            best, most, written = found, count, piece.text
    if buried:
        raise Unreadable("The reply gives a wanted name again, nested in other JSON.")
    if best is None:
        raise Unreadable(why)
    check_afterword(best, scanned.text.rpartition(written)[2], wanted)
    return best


def _check_absences(answer: Mapping[str, Any], scanned: Scanned, task: AgentTask) -> None:
    """A value that the reply gives elsewhere must not pass as an optional one that is absent."""
    given = set(map(normalize_key, answer))
    absent = {normalize_key(name): name for name, kind in task.wanted.items() if kind.optional}
    # The values of wanted names, and of an output type, may have fields of the same name.
    owned = {*map(normalize_key, task.wanted)}
    owned.update(map(normalize_key, (task.output_schema or {}).get("properties", ())))
    waiting = _values(scanned.data) if absent.keys() - given else []
    while waiting:
        found = waiting.pop()
        waiting += found if isinstance(found, list) else ()
        for key, value in found.items() if isinstance(found, dict) else ():
            name = normalize_key(key)
            if name in absent and name not in given and value is not None:
                raise Unreadable(
                    f'The reply gives "{absent[name]}", but not at the top level of its answer. '
                    "Give it there, as null if it has no value."
                )
            waiting += [value] * (name not in owned)


def _without_quotations(scanned: Scanned, wanted: Mapping[str, str]) -> list[Data]:
    """Where a reply ends with its answer, the code that it shows before is no rival to it."""
    data = [piece for piece in scanned.data if not _TEMPLATE.fullmatch(piece.text)]
    if len(data) < 2 or not scanned.text.rstrip(_AFTER_ANSWER).endswith(data[-1].text):
        return data
    if not (_values(data[-1:]) and (not wanted or _wanted_keys(data[-1].text, wanted))):
        return data
    return [
        piece
        for piece in data
        if _values([piece]) or (not piece.quoted and any(_wanted_keys(piece.text, wanted)))
    ]


def _wanted_keys(text: str, wanted: Mapping[str, str]) -> list[bool]:
    """For each key that is a wanted name, in valid JSON or not: whether its value is a literal."""
    return [
        match["literal"] is not None
        for match in _KEY.finditer(text)
        if match["colon"] and normalize_key(match["key"]) in wanted
    ]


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


def _boasts(data: list[Data], measured: Sequence[str]) -> dict[str, Any]:
    """The last object that speaks of a measured name, or else the last object."""
    names = {normalize_key(name) for name in measured}
    found = map(_unlisted, _values(data))
    objects = [one for one in found if isinstance(one, dict) and not is_event(one)]
    about = [found for found in objects if not names.isdisjoint(map(normalize_key, found))]
    return (about or objects or [{}])[-1]


_Completion = Annotated[Function, Wanted("a function of the prompt", secret=True)]
_Source = Annotated[Name | None, Wanted("the name of one of the contract's inputs")]


def simple(
    fn: Callable[[str], Reply | Awaitable[Reply]], source: str | None = None, *, terse: bool = False
) -> Agent:
    """An agent that gives `fn`, sync or async, a prompt and reads its reply.

    Args:
        fn: A function from the prompt to the reply, which holds a JSON object of values.
        source: The name of an input. The whole reply is then that one value.
        terse: Word the feedback for a small model, as in `render_prompt`.
    """
    checked(_Completion, fn, "The first argument of simple()")
    checked(_Source, source, "source")
    if terse and source is not None:
        raise OptionError("terse= cannot be given with source=: it words a request for an object.")

    async def agent(task: AgentTask) -> AgentResponse:
        prompt, read = exchange(task, source, terse=terse)
        return read(await call(fn, prompt))

    return agent


def exchange(
    task: AgentTask, source: str | None, *, terse: bool = False
) -> tuple[str, Callable[[Reply], AgentResponse]]:
    """The prompt for a task, and the function that reads the reply to it."""
    if source is None:
        return render_prompt(task, terse=terse), lambda reply: parse_reply(reply, task)
    name = _input_named(source, task)
    return render_value_prompt(task, name), lambda reply: parse_value(reply, task, name)


def _input_named(source: str, task: AgentTask) -> str:
    names = {normalize_key(name): name for name in (*task.measured, *task.wanted)}
    if normalize_key(source) in names:
        return names[normalize_key(source)]
    if task.checks and task.output_schema is None:  # A check may read it.
        return source
    hint = did_you_mean(normalize_key(source), names.values())
    raise OptionError(
        f"source={source!r} is not an input of the contract."
        + (hint or f" Its inputs are: {', '.join(names.values()) or 'none'}.")
    )
