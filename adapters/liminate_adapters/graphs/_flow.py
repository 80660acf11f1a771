"""An agent as its framework runs it, loops and all."""

from collections.abc import Iterable, Mapping

from liminate_coverage import Mode

Link = tuple[str, str, Mode]


class Flow:
    """Steps that pass control to each other and call effects. The first step is the entry."""

    def __init__(self) -> None:
        self.calls: dict[str, list[str]] = {}
        """Each step's effects, which it may call in any order."""
        self.links: list[Link] = []
        self.parallel: list[tuple[str, str]] = []
        """Pairs of steps that are started together."""
        self.forks: set[str] = set()
        """Steps after which one step may be started several times."""
        self.repeatable: set[str] = set()
        self.assumptions: list[str] = []

    def step(self, label: str) -> str:
        """Add a step and return its id. Two agents may share a name, so ids are numbered."""
        name = stem = f"agent:{label[-180:]}"
        number = 1
        while name in self.calls:
            number += 1
            name = f"{stem}#{number}"
        self.calls[name] = []
        return name

    def link(self, source: str, target: str, mode: Mode = "DIRECT") -> None:
        self.links.append((source, target, mode))

    def tool(self, step: str, name: str) -> None:
        # One reply of a model can hold many calls, so a tool repeats even without a loop.
        self.calls[step].append(name)
        self.repeatable.add(name)

    def successors(self) -> dict[str, list[str]]:
        after: dict[str, list[str]] = {step: [] for step in self.calls}
        for source, target, _ in self.links:
            after[source].append(target)
        return after


def reach(successors: Mapping[str, Iterable[str]], starts: Iterable[str]) -> set[str]:
    """The starts, and all that they lead to."""
    seen = set(starts)
    todo = list(seen)
    while todo:
        new = set(successors[todo.pop()]) - seen
        seen |= new
        todo += new
    return seen
