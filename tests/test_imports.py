"""Imports between files form no circle, even under TYPE_CHECKING or inside a function.

import-linter's `acyclic_siblings` would miss a circle through a folder's own `__init__.py`.
"""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest

PACKAGES = ("liminate_invariant", "liminate_coverage", "liminate_adapters")


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    importers = {name: graph.find_modules_that_directly_import(name) for name in graph.modules}
    assert any(importers.values())
    try:
        TopologicalSorter(importers).prepare()
    except CycleError as error:
        circle = " -> ".join(error.args[1])
        pytest.fail(f"Each of these files imports the next: {circle}", pytrace=False)
