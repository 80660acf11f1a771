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
    place = {name: number for number, name in enumerate(roots_first(graph))}
    edges = sorted(dict.fromkeys(graph.edges), key=lambda edge: place[edge.source])
    reached: dict[str, set[Mode]] = defaultdict(set)
    for entrypoint in report.entrypoints:
        reached[entrypoint].add("DIRECT")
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

    uncovered = [one for one in report.obligations if one.status != "COVERED"]
    standings: dict[Edge, PathCoverage] = dict.fromkeys(edges, "unused")
    for edge in leading_to({(one.surface, one.mode) for one in report.obligations}):
        standings[edge] = "covered"
    for edge in leading_to({(one.surface, one.mode) for one in uncovered}):
        standings[edge] = "uncovered"
    return standings


def walked_by(tests: Iterable[Suggestion]) -> dict[Edge, PathCoverage]:
    """The edges of suggested tests. For a sequence, they may go on beyond its surface."""
    # Many tests share their hops, and an `Edge` is slow to make, so repeats are dropped first.
    hops: dict[tuple[tuple[str, str], Mode], None] = {}
    for test in tests:
        hops |= dict.fromkeys(zip(pairwise(test.path), test.modes, strict=True))
    edges = [Edge(source=source, target=target, mode=mode) for (source, target), mode in hops]
    return dict.fromkeys(edges, "uncovered")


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


class _GridPosition(NamedTuple):
    rank: int
    slot: int


class _Grid:
    """Measures along the ranks and across them. The longer side runs down the page."""

    def __init__(self, places: dict[str, _GridPosition], box_width: int, lanes: int) -> None:
        ranks = max(place.rank for place in places.values()) + 1
        slots = max(place.slot for place in places.values()) + 1
        self._down = ranks >= slots
        if self._down:
            self.length, self.breadth = _NODE_HEIGHT, box_width
            self.step = self.length + 64
        else:
            self.length, self.breadth = box_width, _NODE_HEIGHT
            self.step = self.length + 96
        self.gutter = 14 + lanes * _LANE
        last = _GridPosition(ranks - 1, slots - 1)
        beside = self.gutter if lanes else 0
        along, across = self.corner(last)
        self.size = self.xy(along + self.length + _MARGIN, across + self.breadth + beside + _MARGIN)

    def corner(self, place: _GridPosition) -> tuple[float, float]:
        return _MARGIN + place.rank * self.step, _MARGIN + place.slot * (self.breadth + self.gutter)

    def xy(self, along: float, across: float) -> tuple[float, float]:
        return (across, along) if self._down else (along, across)

    def path(
        self, source: _GridPosition, target: _GridPosition, mode: Mode, lane: int | None
    ) -> str:
        port = self._port(mode, skips=lane is not None)
        (start, first), (end, last) = self.corner(source), self.corner(target)
        stops = [(start + self.length, first + port), (end - _ARROW, last + port)]
        if lane is not None:
            across = min(first, last) + self.breadth + 11 + lane * _LANE
            stops[1:1] = [(start + self.step, across), (end - self.step + self.length, across)]
        parts = [f"M{self._point(*stops[0])}"]
        for (from_along, from_across), (to_along, to_across) in pairwise(stops):
            halfway = (from_along + to_along) / 2
            bend = [(halfway, from_across), (halfway, to_across), (to_along, to_across)]
            parts.append("C" + " ".join(self._point(*point) for point in bend))
        return "".join(parts)

    def _port(self, mode: Mode, *, skips: bool) -> float:
        """Where an edge meets its nodes: if there is room, on the gutter's side for one in it."""
        if self._down:
            side = 0.68 if skips else 0.32
            return self.breadth * side + _PORTS[mode] * self.breadth * 0.12
        return self.breadth / 2 + _PORTS[mode] * 13

    def _point(self, along: float, across: float) -> str:
        return "{:.0f},{:.0f}".format(*self.xy(along, across))


def draw(graph: Graph, report: CoverageReport, edges: dict[Edge, PathCoverage]) -> Drawing:
    places = _places(graph)
    lanes = _lanes(edges, places)
    labels = {node.id: _label(node.id) for node in graph.nodes}
    notes = _notes(graph.nodes, report)
    texts = [*labels.values(), *(note for note, _ in notes.values())]
    box_width = 24 + _COLUMN_WIDTH * max(10, *map(_columns, texts))
    grid = _Grid(places, box_width, max(lanes.values(), default=-1) + 1)
    boxes = []
    for node in graph.nodes:
        note, standing = notes[node.id]
        x, y = grid.xy(*grid.corner(places[node.id]))
        boxes.append(Box(node.id, labels[node.id], node.type, note, standing, x, y))
    lines = []
    for edge, standing in edges.items():
        path = grid.path(places[edge.source], places[edge.target], edge.mode, lanes.get(edge))
        lines.append(Arrow(edge, standing, path))
    # The uncovered edges come last, so that they are drawn on top.
    lines.sort(key=lambda line: get_args(PathCoverage).index(line.standing))
    return Drawing(*grid.size, box_width, _NODE_HEIGHT, boxes, lines)


def _places(graph: Graph) -> dict[str, _GridPosition]:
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
    places: dict[str, _GridPosition] = {}
    for number, names in sorted(members.items()):
        pull = {}
        for name in names:
            slots = [places[source].slot for source in sources[name]]
            pull[name] = fmean(slots or [middle])
        first = int(fmean(pull.values()) - (len(names) - 1) / 2)
        first = max(0, min(first, widest - len(names)))
        for slot, name in enumerate(sorted(names, key=pull.__getitem__), first):
            places[name] = _GridPosition(number, slot)
    return places


def _lanes(edges: Iterable[Edge], places: dict[str, _GridPosition]) -> dict[Edge, int]:
    """A lane for each edge that skips a rank. In a crowded gutter, edges share lanes."""
    lanes = {}
    busy_until: dict[int, list[int]] = defaultdict(lambda: [0] * _LANES)
    for edge in sorted(edges, key=lambda edge: (places[edge.source].rank, _PORTS[edge.mode])):
        source, target = places[edge.source], places[edge.target]
        if target.rank - source.rank > 1:
            busy = busy_until[min(source.slot, target.slot)]
            lanes[edge] = lane = busy.index(min(busy, key=lambda end: max(end, source.rank)))
            busy[lane] = max(busy[lane], target.rank)
    return lanes


def _notes(nodes: Iterable[Node], report: CoverageReport) -> dict[str, tuple[str, PathCoverage]]:
    required = Counter(one.surface for one in report.obligations)
    covered = Counter(one.surface for one in report.obligations if one.status == "COVERED")
    ruled = {entry.normalized_invariant.effect for entry in report.invariants}

    def note(node: Node) -> tuple[str, PathCoverage]:
        done, due = covered[node.id], required[node.id]
        if due:
            standing: PathCoverage = "covered" if done == due else "uncovered"
            return f"{done} of {due} covered", standing
        if node.type == "effect" and node.id in ruled:
            return "unreachable", "unused"
        if node.type == "effect":
            return "no invariant", "unused"
        if node.id in report.entrypoints:
            return "entrypoint", "unused"
        return "agent", "unused"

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
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide
