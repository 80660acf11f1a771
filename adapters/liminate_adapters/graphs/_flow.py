"""An agent as its framework runs it, loops and all, and how that becomes acyclic.

Loops are cut without losing a mode in which an effect is reached. Edges between effects are added,
so that SEQUENCE sees every order that an acyclic graph can hold.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from liminate_coverage import Mode

Transition = tuple[str, str, Mode]


class Flow:
    """Steps that pass control to each other and call effects. The first step is the entry."""

    def __init__(self) -> None:
        self.calls: dict[str, list[str]] = {}
        """Each step's effects, which it may call in any order."""
        self.links: list[Transition] = []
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


MODES: tuple[Mode, ...] = ("DIRECT", "DELEGATED", "RETRY")


def stronger(first: Mode, second: Mode) -> Mode:
    return max(first, second, key=MODES.index)


def modes_from(entry: str, links: list[Transition]) -> dict[str, set[Mode]]:
    """The modes in which each node is reached, by the resolver's rule."""
    leaving = defaultdict(list)
    for source, target, mode in links:
        leaving[source].append((target, mode))
    modes: dict[str, set[Mode]] = defaultdict(set, {entry: {"DIRECT"}})
    todo: list[tuple[str, Mode]] = [(entry, "DIRECT")]
    for node, mode in todo:
        for target, edge_mode in leaving[node]:
            there = stronger(mode, edge_mode)
            if there not in modes[target]:
                modes[target].add(there)
                todo.append((target, there))
    return modes


def back_links(flow: Flow, entry: str) -> set[tuple[str, str]]:
    """The links that close a loop: each leads to a step on the way from the entry to it."""
    successors = flow.successors()
    back = set()
    seen = {entry}
    way = {entry: iter(successors[entry])}
    while way:
        step = next(reversed(way))
        target = next(way[step], None)
        if target is None:
            del way[step]
        elif target in way:
            back.add((step, target))
        elif target not in seen:
            seen.add(target)
            way[target] = iter(successors[target])
    return back


def without_loops(flow: Flow, entry: str, back: set[tuple[str, str]]) -> list[Transition]:
    calls: list[Transition] = []
    for step, effects in flow.calls.items():
        calls += [(step, effect, "DIRECT") for effect in effects]
    links = [link for link in flow.links if link[:2] not in back] + calls
    # Whatever leaves the head of a loop may leave it again.
    heads = {target for _, target in back}
    links += [(source, target, "RETRY") for source, target, _ in links if source in heads]
    # A cut link can be the only way to an effect in some mode, as in a hand-off back.
    real = modes_from(entry, flow.links + calls)
    kept = modes_from(entry, links)
    for _, effect, _ in calls:
        links += [(entry, effect, mode) for mode in MODES if mode in real[effect] - kept[effect]]
    return links


def effects_from(flow: Flow, successors: Mapping[str, list[str]], starts: list[str]) -> set[str]:
    """The effects of these steps, and of all that they lead to."""
    effects: set[str] = set()
    for step in reach(successors, starts):
        effects.update(flow.calls[step])
    return effects


def followers(flow: Flow) -> dict[str, set[str]]:
    """For each effect, those that may happen after it in one run."""
    successors = flow.successors()
    onwards: dict[str, set[str]] = {}
    for step in flow.calls:
        onwards[step] = effects_from(flow, successors, [step])
    after: dict[str, set[str]] = {}
    for step, effects in flow.calls.items():
        for effect in effects:
            after.setdefault(effect, set()).update(onwards[step])
    for pair in flow.parallel:
        for one, other in (pair, pair[::-1]):
            for effect in onwards[one]:
                after[effect] |= onwards[other]
    return after


def sort_effects(after: dict[str, set[str]], preferred: list[str]) -> list[str]:
    """Each effect ahead of those that only follow it. `preferred` settles the rest."""
    effects = dict.fromkeys([*preferred, *after])
    return sorted(effects, key=lambda effect: -len(reach(after, [effect])))


def order_links(
    line: list[str], after: dict[str, set[str]], modes: dict[str, set[Mode]]
) -> list[Transition]:
    """Link only what no path shows yet: a link for each pair would pass the limit at 60 tools."""
    links: list[Transition] = []
    # For each effect, and each effect on a path to it, the modes in which such paths arrive.
    through: dict[str, dict[str, set[Mode]]] = {}
    for place, target in enumerate(line):
        here = through[target] = {target: set(modes[target])}
        target_modes = [mode for mode in MODES if mode in modes[target]]
        for source in reversed(line[:place]):
            if target not in after[source]:
                continue
            weakest = min(through[source][source], key=MODES.index)
            for mode in target_modes:
                if stronger(weakest, mode) in here.get(source, ()):
                    continue
                links.append((source, target, mode))
                for earlier, found in through[source].items():
                    here.setdefault(earlier, set()).update(stronger(one, mode) for one in found)
                here[target] |= here[source]
    return links
