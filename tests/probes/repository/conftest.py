import subprocess
from functools import partial

import anyio
import pytest

import liminate_invariant as invariant


class Project:
    """A real git repository, and scripted agents that work in it."""

    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.sh("git init -qb main && git config user.name t && git config user.email t@t.test")

    def sh(self, script):
        done = subprocess.run(script, shell=True, cwd=self.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def do(self, *steps):
        """A text is a shell script. A dict gives files their text, or a pair to replace in it."""
        for step in steps:
            if isinstance(step, str):
                self.sh(step)
                continue
            for name, text in step.items():
                file = self.path / name
                if isinstance(text, tuple):
                    assert text[0] in file.read_text()
                    text = file.read_text().replace(*text)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text)

    def commit(self, *steps):
        self.do(*steps, "git add -A && git commit -qm work")

    def run(self, rules, probes, *cycles, **options):
        """The agent takes one list of steps in each cycle, and then does nothing."""

        def agent(task):
            self.do(*(cycles[task.cycle - 1] if task.cycle <= len(cycles) else ()))
            return {}

        options = {"max_cycles": len(cycles) or 1, **options}
        return anyio.run(partial(invariant.run, rules, agent, probes=probes, **options))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
