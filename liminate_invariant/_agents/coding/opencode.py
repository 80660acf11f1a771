"""The output of opencode, which runs as a plain command and has no preset or hooks."""

from .output import Envelope, Printed, Reader, Spent, at, is_type, last_text, text_at, total


def reader(printed: Printed) -> Reader | None:
    if text_at(printed, "type") and "sessionID" in printed and printed.keys() & {"part", "error"}:
        return _read
    return None


def _read(events: list[Printed]) -> Envelope:
    steps = [event.get("part") for event in events if is_type(event, "step_finish")]
    counts = [at(step, "tokens") for step in steps]
    cached = total([at(count, "cache") for count in counts], "read", "write")
    usage = Spent(
        total(counts, "input") + cached, total(counts, "output", "reasoning"), total(steps, "cost")
    )
    session = last_text(events, "sessionID")
    if is_type(events[-1], "error"):
        error = at(events[-1], "error")
        why = text_at(error, "data", "message") or text_at(error, "name")
        return Envelope("", usage, session, why or "It failed.")
    said: list[str] = []
    for event in events:
        if is_type(event, "text"):
            said.append(text_at(event, "part", "text"))
        elif is_type(event, "step_start", "tool_use"):
            said.clear()
    return Envelope("\n".join(said), usage, session)
