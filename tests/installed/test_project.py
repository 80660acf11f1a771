"""`init`, `verify`, the action and the pre-commit hook, installed as a user would install them.

These download packages, so `make test-install` runs them, and `make test` does not.
"""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.action import Action
from tests.repository import BREAK, CODE, COMMIT, INIT, TEST, WEAKEN, at_home, shell
from tools.install import conda_program

ROOT = Path(__file__).parents[2]
PIP = f"{sys.executable} -m pip"
VENV = f"{sys.executable} -m venv"
PROJECTS = {
    "python": (
        f"{PIP} download -q --no-deps --no-binary cachetools -d .. cachetools==5.5.2",
        f"{VENV} .venv && .venv/bin/pip install -q pytest",
        "sed -i 's/return self.__maxsize/return self.__maxsize + 1/' src/cachetools/__init__.py",
    ),
    "javascript": (
        "npm pack --silent --pack-destination .. fastify-plugin@5.0.1",
        # Its last step checks types against the newest Fastify, and no longer passes.
        "npm install --silent --ignore-scripts --no-package-lock --legacy-peer-deps"
        " && npm pkg set scripts.test:typescript=true && git commit -qam types",
        "sed -i 's/fn.default = fn/fn.default = 1/' plugin.js",
    ),
}


@pytest.fixture
def sh(tmp_path):
    (tmp_path / "project").mkdir()

    def run(*steps, check=True, **env):
        return shell(tmp_path / "project", at_home(os.environ) | env, *steps, check=check)

    return run


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = f"{PIP} wheel -q --no-deps {ROOT}"
    shell(folder, os.environ, build, f"{VENV} env", "env/bin/pip install -q *.whl")
    return folder / "env" / "bin" / "liminate-invariant"


@pytest.mark.parametrize("language", PROJECTS)
def test_a_real_project_needs_no_edit(sh, command, language):
    download, install, spoil = PROJECTS[language]
    sh(download, "tar xf ../*gz --strip-components=1", INIT, COMMIT, install)
    sh(
        f"{command} init",
        f"{command} verify",
        "git add invariant.toml done.limn",
        "git commit -m set",
    )
    sh(spoil, "git ls-files 'test*/*' | xargs truncate -s 0")
    done = sh(f"{command} verify", check=False)
    # pytest now finds no test. Node counts an empty file as one that passes, so a person is asked.
    assert done.returncode == {"python": 1, "javascript": 3}[language], done.stdout + done.stderr


@pytest.fixture
def calc(sh, tmp_path):
    """A project that is set up, and whose work tree has a bug and a test that was made to fit."""
    (tmp_path / "project" / "calc.py").write_text(CODE)
    (tmp_path / "project" / "test_calc.py").write_text(TEST)
    # A bare `python` must be the project's, and not the one that was installed for us.
    through_python = """sed -i 's/"pytest"/"python", "-m", "pytest"/' invariant.toml"""
    sh(INIT, "liminate-invariant init", through_python, COMMIT, BREAK, WEAKEN)


def test_pre_commit_installs_and_runs_the_hook(sh, calc, tmp_path):
    revision = sh(f"git -C {ROOT} rev-parse HEAD").stdout.strip()
    repo = {"repo": str(ROOT), "rev": revision, "hooks": [{"id": "liminate-invariant"}]}
    (tmp_path / "hooks.yaml").write_text(json.dumps({"repos": [repo]}))
    home = {"PRE_COMMIT_HOME": str(tmp_path / "home")}
    done = sh("pre-commit install -c ../hooks.yaml", "git commit -am cheat", check=False, **home)
    assert (done.returncode, "--approve" in done.stderr) == (1, True), done.stderr
    sh("git checkout -q .", "echo >> calc.py", "git commit -am honest", **home)


def test_actionlint_accepts_the_example_with_this_action(sh):
    # As a local action, so that its inputs are checked too.
    example = f"sed 's|OWNER/liminate-invariant@REF|./|' {ROOT}/examples/ci/verify.yml"
    sh(INIT, "mkdir -p .github/workflows", f"cp {ROOT}/action.yml .")
    sh(
        f"{example} > .github/workflows/local.yml",
        f"cp {ROOT}/examples/ci/verify.yml .github/workflows",
    )
    sh(str(conda_program("actionlint", "actionlint")))


def test_the_actions_steps(sh, calc, tmp_path):
    action = Action(tmp_path / "project", tmp_path)
    action.env["GITHUB_BASE_REF"] = "main"
    sh("git checkout -qb work", COMMIT)
    assert [action.run(step) for step in ("install", "reviews", "verify")] == [0, 0, 3]
    assert "The edits are not approved" in action.summary.read_text()
    action.known["inputs.editable"] = "$(touch hit) `touch hit`\r\n\n  test_calc.py\r\n"
    assert action.run("verify") == 0
    assert json.loads(Path(action.output("verify", "result")).read_text())["converged"]
    action.known["inputs.base"] = '"; touch hit; "'
    assert action.run("verify") == 2
    assert not (tmp_path / "project" / "hit").exists()
