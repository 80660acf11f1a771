"""Secrets that the real pytest prints, or puts in a test's id."""

from functools import partial
from textwrap import dedent

import anyio
import pytest

import liminate_invariant as invariant
from tests.probes.repository.calc import FAILED, FILES, FIX, suite

pytestmark = pytest.mark.slow


def test_a_secret_that_a_failing_test_prints_is_masked(project, monkeypatch):
    monkeypatch.setenv("API_KEY", "Zq7Kx9Wv3Jm5")
    test = dedent("""\
        import os
        def test_key():
            raise ValueError(os.environ['API_KEY'])
        """)
    project.commit(FILES, FIX, {"tests/test_key.py": test})
    result = project.run(FAILED, {"suite": suite(project)}, stabilization_k=1)
    assert "ValueError: ***" in result.history[0].failures[0]["detail"]
    assert "Zq7Kx" not in result.model_dump_json()


def test_masked_ids_are_not_stored_and_still_tell_tests_apart_after_a_resume(project):
    test = dedent("""\
        import pytest
        @pytest.mark.parametrize('k', ['sk-11', 'sk-22'])
        def test_k(k): pass
        """)
    project.commit(FILES, {"tests/test_key.py": test})
    probes, options = {"suite": suite(project)}, {"mask": [r"sk-\d+"], "stabilization_k": 1}
    first = project.run(FAILED, probes, **options)

    def agent(task):
        project.do(FIX)
        return {}

    resume = partial(invariant.resume, first.checkpoint, agent, probes, more_cycles=1, **options)
    result = anyio.run(resume)
    assert (first.converged, result.converged) == (False, True)
    assert result.history[-1].ground["suite"]["passed"] == 4
    assert "sk-11" not in first.model_dump_json() + result.model_dump_json()
