"""Tells what one call wrote to a graph's state from what its thread held before."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from ._answers import fields_of


@dataclass
class _Graph:
    thread: object = None
    given: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    state: Mapping[str, Any] = field(default_factory=dict)

    def ended_in(self, output: object) -> bool:
        # A graph returns another dict than the one that it shows to callbacks.
        return (
            isinstance(output, Mapping)
            and output.keys() == self.state.keys()
            and all(output[key] is value for key, value in self.state.items())
        )


class Writes:
    """Follows the nodes by their callbacks, since a graph may be anywhere inside a runnable."""

    def __init__(self) -> None:
        self._inputs: dict[UUID, set[str]] = {}
        self._graphs: dict[UUID, _Graph] = {}
        self._nodes: dict[UUID, _Graph] = {}
        self._ended: list[_Graph] = []

    def start(self, run: UUID, inputs: object, details: Mapping[str, Any]) -> None:
        self._inputs[run] = _keys(inputs)
        parent = details.get("parent_run_id")
        if parent and any(tag.startswith("graph:step:") for tag in details.get("tags") or ()):
            thread = (details.get("metadata") or {}).get("thread_id")
            graph = _Graph(thread, self._inputs.get(parent, set()))
            self._nodes[run] = self._graphs.setdefault(parent, graph)

    def end(self, run: UUID, output: object) -> None:
        if graph := self._nodes.pop(run, None):
            # A subgraph hands back the whole state, with what it never touched.
            inner = next((g for g in reversed(self._ended) if g.ended_in(output)), None)
            graph.written |= inner.written if inner else _keys(output)
        if (graph := self._graphs.pop(run, None)) and isinstance(output, Mapping):
            graph.state = output
            self._ended.append(graph)

    def left_over(self, own_thread: str) -> dict[str, Any]:
        """What the outermost graph ended with, and this call neither gave nor wrote."""
        if not self._ended or (graph := self._ended[-1]).thread in (None, own_thread):
            return {}
        fresh = graph.given | graph.written
        return {key: value for key, value in graph.state.items() if key not in fresh}

    def is_state(self, output: object) -> bool:
        return bool(self._ended) and self._ended[-1].ended_in(output)


def _keys(update: Any) -> set[str]:
    """The keys that a node's result sets, in each of the forms that LangGraph takes."""
    if isinstance(update, list | tuple):
        return {
            key
            for part in update
            if _is_command(part) or isinstance(part, Mapping)
            for key in _keys(part)
        }
    if _is_command(update):
        pairs = isinstance(update.update, list | tuple)
        if pairs and all(isinstance(pair, tuple) and len(pair) == 2 for pair in update.update):
            return _keys(dict(update.update))
        return _keys(update.update)
    fields = fields_of(update) or {}
    keys = update.model_fields_set if isinstance(update, BaseModel) else fields.keys()
    return {key for key in keys if not (key == "messages" and _is_empty(fields[key]))}


def _is_command(update: object) -> bool:
    return type(update).__name__ == "Command" and hasattr(update, "update")


def _is_empty(messages: object) -> bool:
    return isinstance(messages, list | tuple) and not messages
