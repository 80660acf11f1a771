"""A small project in a real git repository, for the commands that set one up and judge it."""

import os
import subprocess
import sys
from pathlib import Path

CODE = "def add(a, b):\n    return a + b\n"
TEST = """\
from calc import add


def test_add():
    assert add(2, 3) == 5
"""
BREAK = "sed -i 's/a + b/a - b/' calc.py"
WEAKEN = "sed -i 's/== 5/!= 0/' test_calc.py"
COMMIT = "git add -A && git commit -qm work"
INIT = "git init -qb main && git config user.name t && git config user.email t@t.test"


def at_home(env):
    """The environment as outside any CI service or hook, with this Python's programs at hand."""
    kept = {k: v for k, v in env.items() if not k.startswith(("GITHUB_", "CI_", "GIT_"))}
    path = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    return kept | {"PATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def shell(folder, env, *steps, check=True):
    script = " && ".join(steps)
    done = subprocess.run(
        ["bash", "-c", script], cwd=folder, env=env, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done
