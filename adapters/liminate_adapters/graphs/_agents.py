"""What frameworks share in which an agent is one model calling tools in a loop."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._arguments import names_by_key, require_known
from ._derive import derive
from ._flow import Flow
from ._records import DerivedGraph, GraphError


class Agents:
    """Visits each agent once, however many others lead to it."""

    def __init__(self, tools: Mapping[str, Iterable[str]] | None) -> None:
        self.flow = Flow()
        self._stated = names_by_key("tools", tools)
        self._asked: set[str] = set()
        self._steps: dict[int, str] = {}
        self._todo: list[tuple[Any, str]] = []

    def derive(
        self, root: Any, read: Callable[["Agents", Any, str], None], order: Iterable[str]
    ) -> DerivedGraph:
        self._step(root)
        for agent, step in self._todo:
            read(self, agent, step)
        require_known("tools", self._stated, self._asked)
        return derive(self.flow, order)

    def tool(self, step: str, name: str, delegates: Iterable[Any] = ()) -> None:
        """The model gets the tool's result, and may call again."""
        self.flow.tool(step, name)
        self.flow.link(step, step)
        for agent in delegates:
            self.hand_off(step, agent)
            self.flow.link(self._step(agent), step)

    def hand_off(self, step: str, agent: Any) -> None:
        self.flow.link(step, self._step(agent), "DELEGATED")

    def stated_tools(self, step: str, source: str) -> list[str]:
        """The caller's word for tools that only a running agent could list."""
        if source not in self._stated:
            raise GraphError(
                f"{step!r} gets tools from {source!r}, which lists them only at run time. "
                f"Name them: tools={{{source!r}: [...]}}.",
                source,
            )
        self._asked.add(source)
        self.flow.assumptions.append(f"{source!r} has no tools but those given in tools=.")
        return self._stated[source]

    def _step(self, agent: Any) -> str:
        if id(agent) not in self._steps:
            self._steps[id(agent)] = self.flow.step(agent.name or "unnamed")
            self._todo.append((agent, self._steps[id(agent)]))
        return self._steps[id(agent)]
