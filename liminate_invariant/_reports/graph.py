"""Draws an agent graph: which edges lie on uncovered paths, and where each node and edge goes.

Paths are never walked, since there can be 2^80. Nodes stand on a grid, one rank after another. An
edge that skips ranks runs along a gutter between the grid's slots, so it never passes behind a
node, and it costs the same few points however long it is.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean
from typing import Literal, NamedTuple, get_args

from liminate_coverage import CoverageReport, Edge, Graph, Mode, Node, Suggestion

from .._support.text import inert_line

PathCoverage = Literal["unused", "covered", "uncovered"]

# Weakest first: a path has the strongest mode among its edges.
_MODES: tuple[Mode, ...] = get_args(Mode)


def roots_first(graph: Graph) -> list[str]:
    sorter: TopologicalSorter[str] = TopologicalSorter({node.id: () for node in graph.nodes})
    for edge in graph.edges:
        sorter.add(edge.target, edge.source)
    return list(sorter.static_order())


def edge_coverage(graph: Graph, report: CoverageReport) -> dict[Edge, PathCoverage]:
    """An edge is uncovered if a path over it reaches an effect in a mode with an open check."""
    place = {name: i for i, name in enumerate(roots_first(graph))}
    edges = sorted(dict.fromkeys(graph.edges), key=lambda edge: place[edge.source])
    reached: dict[str, set[Mode]] = defaultdict(set, {n: {"DIRECT"} for n in report.entrypoints})
    for edge in edges:
        reached[edge.target] |= {_after(mode, edge) for mode in reached[edge.source]}

    def leading_to(goals: set[tuple[str, Mode]]) -> set[Edge]:
        found = set()
        for edge in reversed(edges):
            for mode in reached[edge.source]:
                if (edge.target, _after(mode, edge)) in goals:
                    goals.add((edge.source, mode))
                    found.add(edge)
        return found

    used = leading_to({(o.surface, o.mode) for o in report.obligations})
    gaps = leading_to({(o.surface, o.mode) for o in report.obligations if o.status != "COVERED"})
    return {e: "uncovered" if e in gaps else "covered" if e in used else "unused" for e in edges}


def walked_by(tests: Iterable[Suggestion]) -> dict[Edge, PathCoverage]:
    """The edges of suggested tests. For a sequence, they may go on beyond its surface."""
    hops = (hop for test in tests for hop in zip(pairwise(test.path), test.modes, strict=True))
    return {Edge(source=a, target=b, mode=m): "uncovered" for (a, b), m in dict.fromkeys(hops)}


def _after(mode: Mode, edge: Edge) -> Mode:
    return max(mode, edge.mode, key=_MODES.index)


_COLUMNS = 24  # Of a label, in a monospace font.
_COLUMN_WIDTH = 8
_NODE_HEIGHT = 46
_LANES = 6
_LANE = 9
_MARGIN = 6
_ARROW = 9
_CENTRED_UP_TO = 6
_PORTS: dict[Mode, int] = {"DIRECT": -1, "DELEGATED": 0, "RETRY": 1}


@dataclass(frozen=True)
class Box:
    name: str
    label: str
    kind: str
    note: str
    standing: PathCoverage
    x: float
    y: float


@dataclass(frozen=True)
class Arrow:
    edge: Edge
    standing: PathCoverage
    path: str


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    box_width: int
    box_height: int
    boxes: Sequence[Box]
    lines: Sequence[Arrow]


class _Place(NamedTuple):
    rank: int
    slot: int


class _Grid:
    """Measures along the ranks and across them. The longer side runs down the page."""

    def __init__(self, places: dict[str, _Place], box_width: int, lanes: int) -> None:
        ranks, slots = (max(side) + 1 for side in zip(*places.values(), strict=True))
        self._down = ranks >= slots
        self.length, self.breadth = (
            (_NODE_HEIGHT, box_width) if self._down else (box_width, _NODE_HEIGHT)
        )
        self.step = self.length + (64 if self._down else 96)
        self.gutter = 14 + lanes * _LANE
        last = _Place(ranks - 1, slots - 1)
        beside = self.gutter if lanes else 0
        along, across = self.corner(last)
        self.size = self.xy(along + self.length + _MARGIN, across + self.breadth + beside + _MARGIN)

    def corner(self, place: _Place) -> tuple[float, float]:
        return _MARGIN + place.rank * self.step, _MARGIN + place.slot * (self.breadth + self.gutter)

    def xy(self, along: float, across: float) -> tuple[float, float]:
        return (across, along) if self._down else (along, across)

    def path(self, source: _Place, target: _Place, mode: Mode, lane: int | None) -> str:
        port = self._port(mode, skips=lane is not None)
        (start, first), (end, last) = self.corner(source), self.corner(target)
        stops = [(start + self.length, first + port), (end - _ARROW, last + port)]
        if lane is not None:
            across = min(first, last) + self.breadth + 11 + lane * _LANE
            stops[1:1] = [(start + self.step, across), (end - self.step + self.length, across)]
        parts = [f"M{self._point(*stops[0])}"]
        for (a, b), (c, d) in pairwise(stops):
            bend = [((a + c) / 2, b), ((a + c) / 2, d), (c, d)]
            parts.append("C" + " ".join(self._point(*point) for point in bend))
        return "".join(parts)

    def _port(self, mode: Mode, *, skips: bool) -> float:
        """Where an edge meets its nodes: if there is room, on the gutter's side for one in it."""
        if self._down:
            return self.breadth * (0.68 if skips else 0.32) + _PORTS[mode] * self.breadth * 0.12
        return self.breadth / 2 + _PORTS[mode] * 13

    def _point(self, along: float, across: float) -> str:
        return "{:.0f},{:.0f}".format(*self.xy(along, across))


def draw(graph: Graph, report: CoverageReport, edges: dict[Edge, PathCoverage]) -> Drawing:
    places = _places(graph)
    lanes = _lanes(edges, places)
    labels = {node.id: _label(node.id) for node in graph.nodes}
    notes = _notes(graph.nodes, report)
    longest = max(map(_columns, [*labels.values(), *(note for note, _ in notes.values())]))
    box_width = 24 + _COLUMN_WIDTH * max(longest, 10)
    grid = _Grid(places, box_width, max(lanes.values(), default=-1) + 1)
    boxes = [
        Box(n.id, labels[n.id], n.type, *notes[n.id], *grid.xy(*grid.corner(places[n.id])))
        for n in graph.nodes
    ]
    lines = [
        Arrow(e, standing, grid.path(places[e.source], places[e.target], e.mode, lanes.get(e)))
        for e, standing in edges.items()
    ]
    lines.sort(
        key=lambda line: get_args(PathCoverage).index(line.standing)
    )  # Uncovered ones on top.
    return Drawing(*grid.size, box_width, _NODE_HEIGHT, boxes, lines)


def _places(graph: Graph) -> dict[str, _Place]:
    """Each node one rank after its last source, and in its rank near its sources."""
    sources = defaultdict(list)
    for edge in graph.edges:
        sources[edge.target].append(edge.source)
    rank: dict[str, int] = {}
    members = defaultdict(list)
    for name in roots_first(graph):
        rank[name] = max((rank[source] + 1 for source in sources[name]), default=0)
        members[rank[name]].append(name)
    widest = max(map(len, members.values()))
    # A large drawing scrolls, and must not open on an empty corner.
    middle = (widest - 1) / 2 if widest <= _CENTRED_UP_TO else 0
    places: dict[str, _Place] = {}
    for number, names in sorted(members.items()):
        pull = {n: fmean([places[s].slot for s in sources[n]] or [middle]) for n in names}
        first = int(fmean(pull.values()) - (len(names) - 1) / 2)
        first = max(0, min(first, widest - len(names)))
        for slot, name in enumerate(sorted(names, key=pull.__getitem__), first):
            places[name] = _Place(number, slot)
    return places


def _lanes(edges: Iterable[Edge], places: dict[str, _Place]) -> dict[Edge, int]:
    """A lane for each edge that skips a rank. In a crowded gutter, edges share lanes."""
    lanes = {}
    busy_until: dict[int, list[int]] = defaultdict(lambda: [0] * _LANES)
    for edge in sorted(edges, key=lambda e: (places[e.source].rank, _PORTS[e.mode])):
        source, target = places[edge.source], places[edge.target]
        if target.rank - source.rank > 1:
            busy = busy_until[min(source.slot, target.slot)]
            lanes[edge] = lane = busy.index(min(busy, key=lambda end: max(end, source.rank)))
            busy[lane] = max(busy[lane], target.rank)
    return lanes


def _notes(nodes: Iterable[Node], report: CoverageReport) -> dict[str, tuple[str, PathCoverage]]:
    required = Counter(o.surface for o in report.obligations)
    covered = Counter(o.surface for o in report.obligations if o.status == "COVERED")
    ruled = {entry.normalized_invariant.effect for entry in report.invariants}

    def note(node: Node) -> tuple[str, PathCoverage]:
        done, due = covered[node.id], required[node.id]
        if due:
            return f"{done} of {due} covered", "covered" if done == due else "uncovered"
        if node.type == "effect":
            return "unreachable" if node.id in ruled else "no invariant", "unused"
        return "entrypoint" if node.id in report.entrypoints else "agent", "unused"

    return {node.id: note(node) for node in nodes}


def _label(name: str) -> str:
    """Cut in the middle, since ids that belong together tend to differ at their ends."""
    label = whole = inert_line(name)
    keep = _COLUMNS // 2
    while _columns(label) > _COLUMNS:
        label = f"{whole[:keep]}…{whole[-keep:]}"
        keep -= 1
    return label


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
