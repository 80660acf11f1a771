"""One conversation's replies, and its calls paired with their results, from any format."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._models.values import as_mapping
from ..._support.strict_json import BadJSON, kind_of, loads, same
from ..._support.text import clip

Fields = Mapping[str, Any]


@dataclass(slots=True, eq=False)
class RecordedCall:
    """A call as the messages give it."""

    index: int
    tool: str
    id: str
    arguments: dict[str, Any]
    fault: tuple[str, str] | None = None
    """What keeps it from being judged, `arguments` or `recording`, and a sentence on that."""
    answered: int | None = None
    """The index of the message that has its result."""
    content: Any = None
    """The result, before any text is parsed."""
    is_error: bool = False
    is_call: bool = True
    """False for a part of the recording that is not understood, and so only may be a call."""
    message_id: str = ""
    turn: int = 0
    """How many prompts came before it."""


class RecordedReply(NamedTuple):
    """What the agent said in one message."""

    place: int
    """The index of the message."""
    text: str


class Conversation(NamedTuple):
    calls: list[RecordedCall]
    replies: list[RecordedReply]


class Recording:
    """What the readers have found so far."""

    def __init__(self) -> None:
        self.index = 0
        """Of the message that is being read."""
        self.turn = 0
        """How many prompts have been read."""
        self._calls: list[RecordedCall] = []
        self._mentioned: list[RecordedCall] = []
        self._waiting: dict[str, deque[RecordedCall]] = {}
        self._latest: dict[str, RecordedCall] = {}
        self._by_ids: dict[tuple[str, str], RecordedCall] = {}
        self._replies: list[RecordedReply] = []
        self._said: set[tuple[str, str]] = set()

    def say(self, content: Any, message_id: Any = None) -> None:
        """Add the text in an agent's message, unless an earlier copy of the message had it."""
        text = _text_in(content)
        said = str(message_id or ""), text
        if text.strip() and said not in self._said:
            self._replies.append(RecordedReply(self.index, text))
            if message_id:
                self._said.add(said)

    def call(self, tool: Any, id: Any, arguments: Any) -> RecordedCall:
        """A call in the present message, yet to be added. The arguments may be JSON text."""
        call = RecordedCall(self.index, str(tool or ""), str(id or ""), {}, turn=self.turn)
        if isinstance(arguments, str):
            try:
                arguments = loads(arguments.strip() or "{}")
            except BadJSON as error:
                call.fault = "arguments", f"Its arguments are not JSON: {error}."
                return call
        if not call.tool:
            call.fault = "recording", "The call names no tool."
        elif isinstance(arguments, Mapping):
            call.arguments = {str(name): value for name, value in arguments.items()}
        else:
            call.fault = "arguments", f"Its arguments are {kind_of(arguments)}, not an object."
        return call

    def add(self, calls: Iterable[RecordedCall], message_id: Any = None) -> None:
        """Add a message's calls, except those already added from an earlier copy of the message."""
        fresh = []
        for call in calls:
            call.message_id = str(message_id or "")
            earlier = self.find(call.message_id, call.id)
            if not (earlier and _are_alike(earlier, call)):
                fresh.append(call)
        # Ids repeat in real logs. A result answers the latest message that used its id.
        for call in fresh:
            self._waiting[call.id or call.tool] = deque()
        for call in fresh:
            self._waiting[call.id or call.tool].append(call)
            self._latest[call.id or call.tool] = call
            if call.message_id and call.id:
                self._by_ids[call.message_id, call.id] = call
        self._calls += fresh

    def find(self, message_id: str, id: str) -> RecordedCall | None:
        return self._by_ids.get((message_id, id))

    def has(self, id: str) -> bool:
        return id in self._latest

    def mention(self, call: RecordedCall) -> None:
        """Note a call that the log has outside a message. It is added if no message has it."""
        self._mentioned.append(call)

    def answer(self, id: str, content: Any, *, is_error: bool, tool: str = "") -> None:
        """Give a result to the call that waits for it."""
        latest = self._latest.get(id or tool)
        queue = self._waiting.get(id or tool)
        if queue:
            call = _first_to_answer(queue, tool)
            queue.remove(call)
        elif latest and latest.message_id and same(latest.content, content):
            latest.is_error |= is_error  # The log repeats the result.
            return
        else:
            why = "This is the result of a call that is not in the messages."
            call = RecordedCall(self.index, tool, id, {}, ("recording", why))
            self._calls.append(call)
        call.answered = self.index
        call.content = content
        call.is_error |= is_error

    def mark_as_error(self, id: str) -> None:
        call = self._latest.get(id)
        if call:
            call.is_error = True

    def unknown(self, part: str, kind: Any, id: Any = "") -> RecordedCall:
        """Stands for a part, such as a block, of a kind that no reader knows."""
        why = f"The {part} {clip(repr(kind), 80)} is not known, and may hold a call."
        return RecordedCall(self.index, "", str(id or ""), {}, ("recording", why), is_call=False)

    def add_unknown(self, part: str, kind: Any) -> None:
        self._calls.append(self.unknown(part, kind))

    def finish(self) -> Conversation:
        for call in self._mentioned:
            if call.id:
                is_known = call.id in self._latest
            else:
                is_known = call.is_call and any(_are_alike(call, made) for made in self._calls)
            if not is_known:
                self.add([call])
        return Conversation(sorted(self._calls, key=lambda call: call.index), self._replies)


def fields_of(value: Any) -> Fields:
    fields = as_mapping(value)
    if fields is not None:
        return fields
    if not hasattr(value, "__dict__"):
        raise ValueError(f"{kind_of(value)} stands where an object should")
    attributes: Fields = vars(value)
    return attributes


def parts_of(content: Any) -> list[Fields]:
    """The objects in a message's content, without any bare text."""
    parts = _as_list(content)
    return [fields_of(part) for part in parts if not isinstance(part, str | int | float | None)]


def _as_list(content: Any) -> list[Any]:
    if isinstance(content, list | tuple):
        return list(content)
    return [content]


def _first_to_answer(waiting: deque[RecordedCall], tool: str) -> RecordedCall:
    """Of the calls that share an id, the first of this tool, or else the first of all."""
    for call in waiting:
        if call.tool == tool:
            return call
    return waiting[0]


def _text_in(content: Any) -> str:
    """What the person reads of a message's content, and so not the model's thoughts."""
    texts = []
    for part in _as_list(content):
        if isinstance(part, str):
            texts.append(part)
        for block in parts_of(part):
            is_text = block.get("type") in (None, "text", "output_text")
            if is_text and isinstance(block.get("text"), str) and not block.get("thought"):
                texts.append(block["text"])
    return "\n".join(texts)


def _are_alike(first: RecordedCall, second: RecordedCall) -> bool:
    return first.tool == second.tool and same(first.arguments, second.arguments)
