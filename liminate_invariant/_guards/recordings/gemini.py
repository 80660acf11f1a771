"""Reads the session logs of Gemini CLI, which write a message again each time that it changes."""

import re
from typing import Any

from . import chat
from .recording import Fields, Recording, fields_of, parts_of

# The last two edit what the model is shown. A call that they take out has still been made.
_EDITS = ("$set", "$patch", "$rewindTo")
_KINDS = ("gemini", "user", "info", "warning", "error")
_PARTS_WITHOUT_CALLS = {"text", "thought", "thoughtSignature", "inlineData", "fileData"}
_BAD_END = re.compile(r"^Exit Code: -?[1-9]", re.MULTILINE)


def recognises(entry: Fields) -> bool:
    if "projectHash" in entry or not entry.keys().isdisjoint(_EDITS):
        return "role" not in entry
    is_message = entry.keys() >= {"id", "timestamp", "content"} and "role" not in entry
    return is_message and entry.get("type") in _KINDS


def read(recording: Recording, entry: Any) -> None:
    if "type" not in entry:
        for message in parts_of(fields_of(entry.get("$set", entry)).get("messages")):
            read(recording, message)
        return
    if entry["type"] == "gemini":
        recording.say(entry.get("content"), entry.get("id"))
    for listed in parts_of(entry.get("toolCalls")):
        _read_call(recording, str(entry.get("id")), listed)
    for part in parts_of(entry.get("content")):
        if "functionCall" in part:
            made = fields_of(part["functionCall"])
            recording.mention(recording.call(made.get("name"), made.get("id"), made.get("args")))
        elif "functionResponse" in part:
            response = fields_of(part["functionResponse"])
            # The call itself holds its result, and this is the copy for the model.
            if not recording.has(str(response.get("id"))):
                _answer(recording, str(response.get("id") or ""), response)
        elif not part.keys() <= _PARTS_WITHOUT_CALLS:
            chat.read_blocks(recording, [part], entry.get("id"))


def _read_call(recording: Recording, message_id: str, listed: Fields) -> None:
    call = recording.call(listed.get("name"), listed.get("id"), listed.get("args"))
    earlier = recording.find(message_id, call.id)
    if earlier and earlier.answered is None:
        # The user may have edited the call before approving it.
        earlier.arguments, earlier.fault = call.arguments, call.fault
    recording.add([call], message_id)
    call = recording.find(message_id, call.id) or call
    for part in parts_of(listed.get("result")):
        if "functionResponse" in part and call.answered is None:
            _answer(recording, call.id, fields_of(part["functionResponse"]))
            call.is_error |= listed.get("status") != "success"


def _answer(recording: Recording, id: str, answer: Fields) -> None:
    response = fields_of(answer.get("response") or {})
    tool = str(answer.get("name") or "")
    content = response.get("output", response)
    is_error = "error" in response
    if tool == "run_shell_command" and isinstance(content, str):
        is_error |= bool(_BAD_END.search(content))
    recording.answer(id, content, is_error=is_error, tool=tool)
