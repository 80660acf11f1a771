"""Edges between effects, so that SEQUENCE sees every order that an acyclic graph can hold."""

from liminate_coverage import Mode

from ._flow import Flow, Link, reach
from ._modes import MODES, stronger


def followers(flow: Flow) -> dict[str, set[str]]:
    """For each effect, those that may happen after it in one run."""
    successors = flow.successors()
    onwards = {
        step: {effect for later in reach(successors, [step]) for effect in flow.calls[later]}
        for step in flow.calls
    }
    after: dict[str, set[str]] = {}
    for step, effects in flow.calls.items():
        for effect in effects:
            after.setdefault(effect, set()).update(onwards[step])
    for pair in flow.parallel:
        for one, other in (pair, pair[::-1]):
            for effect in onwards[one]:
                after[effect] |= onwards[other]
    return after


def line_up(after: dict[str, set[str]], preferred: list[str]) -> list[str]:
    """Each effect ahead of those that only follow it. `preferred` settles the rest."""
    effects = dict.fromkeys([*preferred, *after])
    return sorted(effects, key=lambda effect: -len(reach(after, [effect])))


def order_links(
    line: list[str], after: dict[str, set[str]], modes: dict[str, set[Mode]]
) -> list[Link]:
    """Link only what no path shows yet: a link for each pair would pass the limit at 60 tools."""
    links: list[Link] = []
    # through[b][a]: the modes at b of the paths that pass a.
    through: dict[str, dict[str, set[Mode]]] = {}
    for i, b in enumerate(line):
        here = through[b] = {b: set(modes[b])}
        for a in (a for a in reversed(line[:i]) if b in after[a]):
            weakest = min(through[a][a], key=MODES.index)
            for mode in (mode for mode in MODES if mode in modes[b]):
                if stronger(weakest, mode) in here.get(a, ()):
                    continue
                links.append((a, b, mode))
                for earlier, found in through[a].items():
                    here.setdefault(earlier, set()).update(stronger(m, mode) for m in found)
                here[b] |= here[a]
    return links
