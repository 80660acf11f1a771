"""A saved tracker keeps its keys, and what a later release adds to one is refused by name."""

import json
from pathlib import Path

import pytest

from liminate_coverage import CoverageError
from liminate_invariant import CoverageTracker

STORED = Path(__file__).parents[1] / "data" / "format-1" / "tracker.json"


def load_changed(tmp_path, change):
    stored = json.loads(STORED.read_text())
    change(stored)
    path = tmp_path / "tracker.json"
    path.write_text(json.dumps(stored))
    return CoverageTracker.load(path)


def test_format_1_is_saved_as_it_was_read(tmp_path):
    CoverageTracker.load(STORED).save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == STORED.read_text()


def test_a_file_may_state_format_1(tmp_path):
    tracker = load_changed(tmp_path, lambda stored: stored.update(format_version=1))
    assert tracker.request() == CoverageTracker.load(STORED).request()


@pytest.mark.parametrize("version", [2, 0, "1", True, 1.0, None, [1]])
def test_another_version_is_refused_by_name(tmp_path, version):
    with pytest.raises(CoverageError) as caught:
        load_changed(tmp_path, lambda stored: stored.update(limits=[], format_version=version))
    assert f"has format_version {json.dumps(version)}, and this release reads 1" in str(
        caught.value
    )


@pytest.mark.parametrize(
    ("part", "path"),
    [
        (lambda stored: stored, "window"),
        (lambda stored: stored["graph"], "graph.window"),
        (lambda stored: stored["graph"]["nodes"][0], "graph.nodes[0].window"),
        (lambda stored: stored["graph"]["edges"][0], "graph.edges[0].window"),
        (lambda stored: stored["invariants"][0], "invariants[0].window"),
        (lambda stored: stored["evidence"][0], "evidence[0].window"),
    ],
)
def test_an_unknown_key_is_refused_by_name(tmp_path, part, path):
    with pytest.raises(CoverageError, match="Unknown key") as caught:
        load_changed(tmp_path, lambda stored: part(stored).update(window=60))
    assert caught.value.path == path
