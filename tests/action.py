"""Runs the steps of `action.yml` as GitHub's runner would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.repository import at_home

ROOT = Path(__file__).parents[1]


class Action:
    def __init__(self, project, temporary):
        action = yaml.safe_load((ROOT / "action.yml").read_text())
        self.steps = {step["id"]: step for step in action["runs"]["steps"]}
        self.known = {f"inputs.{name}": one["default"] for name, one in action["inputs"].items()}
        self.known["steps.python.outputs.python-path"] = sys.executable
        self.known["github.token"] = "the-workflows-token"
        self.project, self.summary = project, temporary / "summary"
        self._outputs = temporary / "outputs"
        self.env = at_home(os.environ) | {
            "RUNNER_TEMP": temporary,
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTION_PATH": ROOT,
            "GITHUB_OUTPUT": self._outputs,
            "GITHUB_STEP_SUMMARY": self.summary,
        }

    def run(self, name):
        step, prefix = self.steps[name], f"steps.{name}.outputs."
        assert "${{" not in step["run"]
        self._outputs.write_text("")
        self.summary.write_text("")
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=self.project / self._filled(step.get("working-directory", ".")),
            env=self.env | {key: self._filled(value) for key, value in step["env"].items()},
        )
        self.known = {k: v for k, v in self.known.items() if not k.startswith(prefix)}
        for line in self._outputs.read_text().splitlines():
            key, _, value = line.partition("=")
            self.known[prefix + key] = value
        return done.returncode

    def output(self, step, name):
        return self.known.get(f"steps.{step}.outputs.{name}", "")

    def _filled(self, text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda name: self.known.get(name[1], ""), text)
