"""Says which run a report is about."""

from .._models.result import InvariantResult, began
from .._support.text import one_line
from .document import Note

_LONGEST_TAG = 80


def run_facts(result: InvariantResult) -> list[Note]:
    facts = []
    if result.goal:
        facts.append(Note("Goal", text=result.goal))
    when = when_of(result)
    if result.duration is not None:
        when += f" UTC, and took {result.duration:,.1f} s"
    facts += [Note("Run", result.run_id), Note("Started", text=when)]
    if result.tags:
        facts.append(Note("Tags", " ".join(tags_of(result))))
    return facts


def when_of(result: InvariantResult) -> str:
    if result.started_at:
        return f"{began(result):%Y-%m-%d %H:%M:%S}"
    return str(result.run_date)


def tags_of(result: InvariantResult) -> list[str]:
    return [one_line(f"{name}={value}", _LONGEST_TAG) for name, value in result.tags.items()]
