"""Tells which keys of a graph's state one call wrote, and which were there without it."""

import contextlib
import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langgraph.func import entrypoint
from pydantic import BaseModel

from ._fields import fields_of


@dataclass
class _GraphRun:
    thread: object
    nested: bool
    given: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    state: Mapping[str, Any] = field(default_factory=dict)

    def ended_in(self, output: object) -> bool:
        # A graph returns another dict than the one that it shows to callbacks.
        if not isinstance(output, Mapping) or output.keys() != self.state.keys():
            return False
        return all(output[key] is value for key, value in self.state.items())


class _NodeInput:
    """The state as a node got it. The node may change it in place."""

    def __init__(self, state: object) -> None:
        self._values = dict(fields_of(state) or {})
        self._containers = {}
        for key, value in self._values.items():
            if type(value) in (list, dict, set):
                self._containers[key] = copy.copy(value)

    def passed_on(self, output: Any) -> set[str]:
        """The keys that a node left as they were, if it returned the whole state."""
        if _is_command(output):
            output = output.update
        returned = fields_of(output) or {}
        if not returned.keys() >= self._values.keys():
            return set()
        return {key for key in self._values if self._is_unchanged(key, returned[key])}

    def _is_unchanged(self, key: str, value: object) -> bool:
        if value is not self._values[key]:
            return False
        with contextlib.suppress(Exception):  # An array, say, has no plain answer to `==`.
            return key not in self._containers or bool(self._containers[key] == value)
        return True


class StateWrites:
    """Follows the nodes by their callbacks, since a graph may be anywhere inside a runnable."""

    def __init__(self, before_pause: Iterable[str] = ()) -> None:
        self._before_pause = set(before_pause)
        self._inputs: dict[UUID, set[str]] = {}
        self._graphs: dict[UUID, _GraphRun] = {}
        self._nodes: dict[UUID, _GraphRun] = {}
        self._node_inputs: dict[UUID, _NodeInput] = {}
        self._ended: list[_GraphRun] = []

    def start(self, run: UUID, inputs: object, details: Mapping[str, Any]) -> None:
        self._inputs[run] = _keys(inputs)
        parent = details.get("parent_run_id")
        if parent and any(tag.startswith("graph:step:") for tag in details.get("tags") or ()):
            metadata = details.get("metadata") or {}
            graph = _GraphRun(
                metadata.get("thread_id"),
                "|" in metadata.get("langgraph_checkpoint_ns", ""),
                self._inputs.get(parent, set()),
            )
            if not (self._graphs or self._ended):  # Only the first graph can have been resumed.
                graph.written |= self._before_pause
            self._nodes[run] = self._graphs.setdefault(parent, graph)
            self._node_inputs[run] = _NodeInput(inputs)

    def end(self, run: UUID, output: object) -> None:
        graph = self._nodes.pop(run, None)
        if graph:
            graph.written |= self._written_by_node(run, output)
        graph = self._graphs.pop(run, None)
        if graph and isinstance(output, Mapping):
            graph.state = output
            # A graph that is resumed within the call runs twice on one thread.
            for earlier in self._ended:
                if graph.thread and earlier.thread == graph.thread and not earlier.nested:
                    graph.given |= earlier.given
                    graph.written |= earlier.written
            self._ended.append(graph)

    def _written_by_node(self, run: UUID, output: object) -> set[str]:
        node_input = self._node_inputs.pop(run)
        # A subgraph hands back the whole state, with what it never touched.
        for subgraph in reversed(self._ended):
            if subgraph.ended_in(output):
                return subgraph.written
        return _keys(output) - node_input.passed_on(output)

    def so_far(self) -> list[str]:
        """The keys that the call gave or wrote, also in a subgraph that has paused."""
        keys = set()
        for graph in (*self._graphs.values(), *self._ended):
            keys |= graph.written
            if not graph.nested:
                keys |= graph.given
        return sorted(keys)

    def left_over(self, own_thread: str) -> dict[str, Any]:
        """What the outermost graph ended with, and this call neither gave nor wrote."""
        if not self._ended:
            return {}
        graph = self._ended[-1]
        if graph.thread in (None, own_thread):
            return {}
        fresh = graph.given | graph.written
        return {key: value for key, value in graph.state.items() if key not in fresh}

    def defaults(self) -> dict[str, Any]:
        """The keys that hold only what LangGraph starts a reducer with, such as 0 or []."""
        found: dict[str, Any] = {}
        for graph in self._ended:
            if graph.nested:
                continue
            # One graph's default is still a default when the next is given it.
            fresh = graph.written | (graph.given - found.keys())
            found = {key: value for key, value in found.items() if key not in graph.written}
            for key, value in graph.state.items():
                if key not in fresh and _is_blank(value):
                    found[key] = value
        return found

    def is_state(self, output: object) -> bool:
        return bool(self._ended) and self._ended[-1].ended_in(output)


def _is_blank(value: object) -> bool:
    with contextlib.suppress(Exception):  # LangGraph too calls the type, and goes on if it raises.
        return value is not None and bool(value == type(value)())
    return False


def _keys(update: Any) -> set[str]:
    """The keys that a node's result sets, in each of the forms that LangGraph takes."""
    if isinstance(update, list | tuple):
        of_parts: set[str] = set()
        for part in update:
            if _is_command(part) or isinstance(part, Mapping):
                of_parts |= _keys(part)
        return of_parts
    if isinstance(update, entrypoint.final):
        return _keys(update.value)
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
