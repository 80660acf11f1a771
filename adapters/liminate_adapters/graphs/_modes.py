"""Cut a flow's loops without losing a mode in which an effect is reached."""

from collections import defaultdict

from liminate_coverage import Mode

from ._flow import Flow, Link

MODES: tuple[Mode, ...] = ("DIRECT", "DELEGATED", "RETRY")


def stronger(a: Mode, b: Mode) -> Mode:
    return max(a, b, key=MODES.index)


def modes_from(entry: str, links: list[Link]) -> dict[str, set[Mode]]:
    """The modes in which each node is reached, by the resolver's rule."""
    leaving = defaultdict(list)
    for source, target, mode in links:
        leaving[source].append((target, mode))
    modes: dict[str, set[Mode]] = defaultdict(set, {entry: {"DIRECT"}})
    todo: list[tuple[str, Mode]] = [(entry, "DIRECT")]
    for node, mode in todo:
        for target, edge_mode in leaving[node]:
            if (there := stronger(mode, edge_mode)) not in modes[target]:
                modes[target].add(there)
                todo.append((target, there))
    return modes


def back_links(flow: Flow, entry: str) -> set[tuple[str, str]]:
    """The links that close a loop: each leads to a step on the way from the entry to it."""
    successors = flow.successors()
    back, seen = set(), {entry}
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


def without_loops(flow: Flow, entry: str, back: set[tuple[str, str]]) -> list[Link]:
    calls: list[Link] = [(s, e, "DIRECT") for s, effects in flow.calls.items() for e in effects]
    links = [link for link in flow.links if link[:2] not in back] + calls
    # Whatever leaves the head of a loop may leave it again.
    heads = {target for _, target in back}
    links += [(source, target, "RETRY") for source, target, _ in links if source in heads]
    # A cut link can be the only way to an effect in some mode, as in a hand-off back.
    real, kept = modes_from(entry, flow.links + calls), modes_from(entry, links)
    for _, effect, _ in calls:
        links += [(entry, effect, mode) for mode in MODES if mode in real[effect] - kept[effect]]
    return links
