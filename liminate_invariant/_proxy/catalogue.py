"""The server's tools as they are now, and which of them a client may call."""

import json
import time
from dataclasses import dataclass

import anyio
from mcp import types

from .._guards.guard import Guard
from .._guards.policy import Policy
from .._models.errors import InputError
from .refusals import Refusal, log
from .schemas import InputSchema
from .upstream import Json, Upstream

_TRUSTED_FOR = 5
"""Seconds for which a list is used, since a server need not announce that it has changed."""


@dataclass(frozen=True)
class ListedTool:
    tool: types.Tool
    schemas: str
    """Those of its input and its output, as text that can be compared."""
    input: InputSchema | None
    """None if the schema cannot be read."""

    @property
    def parameters(self) -> list[str]:
        return self.input.names if self.input else []


class Catalogue:
    """Each tool that it finds is attached to the guard."""

    def __init__(self, upstream: Upstream, policy: Policy, guard: Guard) -> None:
        self._upstream = upstream
        self._policy = policy
        self._guard = guard
        self._reading = anyio.Lock()
        self._now: dict[str, ListedTool] = {}
        self._at_start: dict[str, ListedTool] = {}
        self._read_at = 0.0
        self._doubts = -1
        """`Upstream.doubts` before the list was last read. If they differ, it is read again."""
        self.ruled = _ruled(policy, guard)
        """The tools whose arguments or results some rule reads."""

    async def start(self) -> dict[str, list[str]]:
        """Check the policy against the server's tools, and give the parameters of each."""
        self._at_start = self._now = await self._fetch()
        parameters = {}
        required = {}
        for name, entry in self._now.items():
            if name in self.ruled and entry.input is None:
                raise InputError(f"A rule reads {name}, but its schema is not valid JSON Schema.")
            parameters[name] = entry.parameters
            required[name] = entry.tool.input_schema.get("required", [])
        self._policy.check_against(parameters, required)
        for name, names in parameters.items():
            self._guard.attach(name, names)
        return parameters

    async def listed(self) -> list[types.Tool]:
        await self._refresh(time.monotonic())
        listed = []
        for entry in self._now.values():
            if self._guard.mode == "shadow" or self.why_closed(entry) is None:
                listed.append(entry.tool)
        return listed

    async def find(self, name: str) -> ListedTool:
        """Raises `Refusal` if the server has no such tool."""
        await self._refresh(time.monotonic() - _TRUSTED_FOR)
        if name not in self._now:
            raise Refusal("The server has no such tool.")
        return self._now[name]

    def why_closed(self, entry: ListedTool) -> str | None:
        """Why clients may not call the tool, or None if they may."""
        name = entry.tool.name
        if not self._policy.allows(name):
            return "The policy does not allow this tool."
        if name in self.ruled and self.has_changed(entry):
            return "Its schema has changed since the proxy started, so its rule may no longer fit."
        return None

    def has_changed(self, entry: ListedTool) -> bool:
        first = self._at_start.get(entry.tool.name)
        return first is None or first.schemas != entry.schemas

    def input_schema(self, name: str) -> Json | None:
        entry = self._now.get(name)
        return entry.tool.input_schema if entry else None

    def _is_fresh(self, since: float) -> bool:
        return self._doubts == self._upstream.doubts and self._read_at > since

    async def _refresh(self, since: float) -> None:
        if self._is_fresh(since):
            return
        async with self._reading:
            if self._is_fresh(since):
                return
            found = await self._fetch()
            for name, entry in found.items():
                if name in self.ruled:
                    if entry is not self._now.get(name) and self.has_changed(entry):
                        log.warning("The schema of %s has changed. Check its rule.", name)
                elif name not in self._now:
                    self._guard.attach(name, entry.parameters)
            self._now = found

    async def _fetch(self) -> dict[str, ListedTool]:
        await self._upstream.client()
        # Both are read before the list, so that a change during the request is not missed.
        doubts = self._upstream.doubts
        asked_at = time.monotonic()
        found = {tool.name: self._entry(tool) for tool in await self._upstream.tools()}
        self._doubts = doubts
        self._read_at = asked_at
        return found

    def _entry(self, tool: types.Tool) -> ListedTool:
        tool.execution = None  # This field would tell clients that the tool supports tasks.
        known = self._now.get(tool.name)
        schemas = json.dumps([tool.input_schema, tool.output_schema], sort_keys=True)
        if known and known.schemas == schemas:
            if known.tool == tool:
                return known
            return ListedTool(tool, schemas, known.input)
        try:
            return ListedTool(tool, schemas, InputSchema(tool.input_schema))
        except Refusal:
            return ListedTool(tool, schemas, None)


def _ruled(policy: Policy, guard: Guard) -> frozenset[str]:
    names = set(guard.describe_rules())
    for tool in policy.tools.values():
        names.update(tool.after)
        names.update(fact.tool for fact in tool.facts.values())
    return frozenset(names)
