import sys

import pytest

from liminate_invariant import probes


@pytest.fixture
def suite_of(tmp_path):
    """Makes a probe that runs the real pytest on a test file with the given source."""

    def make(source, *arguments, **options):
        (tmp_path / "pytest.ini").write_text("[pytest]\n")
        (tmp_path / "test_it.py").write_text(f"import os, pytest\n{source}\n")
        argv = [sys.executable, "-m", "pytest", "-q", "--junitxml={report}", *arguments]
        env = {
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_ADDOPTS": "",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        return probes.junit(argv, cwd=tmp_path, env=env, **options)

    return make
