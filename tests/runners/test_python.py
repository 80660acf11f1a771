"""What is taken for a Python project's source, and how its tests are started."""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from textwrap import dedent

import anyio
import pytest

from liminate_invariant._models.errors import InputError
from liminate_invariant._models.probing import ProbeError
from liminate_invariant._runners.command import Command
from liminate_invariant._runners.execution import execute
from liminate_invariant._runners.project import Project
from liminate_invariant._runners.pytest import Pytest
from liminate_invariant._worktree.paths import patterns

PATH = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
NAMED = '[project]\nname = "my-shop"\n'


def project_of(files, folder=Path()):
    return Project(
        folder, list(files), lambda path: files[path].encode() if path in files else None
    )


def backend(name):
    return f'[build-system]\nbuild-backend = "{name}"\n{NAMED}'


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


@pytest.mark.parametrize(
    ("files", "source", "others"),
    [
        ({}, "a.py lib/b.py templates/a.html", "a.json a.c"),
        ({"pyproject.toml": '[project]\nversion = "1"'}, "a.py lib/b.py", "a.json"),
        ({"pyproject.toml": "= broken", "setup.cfg": "[", "setup.py": "("}, "a.py", "setup.py"),
        (
            {"pyproject.toml": NAMED},
            "src/shop/a.py src/shop/templates/a.html",
            "tools/a.py src/shop/a.json src/a.c",
        ),
        (
            {"pyproject.toml": backend("flit_core.buildapi")},
            "my_shop/a.py",
            "a.py my_shop/golden.txt",
        ),
        (
            {"pyproject.toml": "[tool.hatch.build.targets.wheel]\npackages = ['a', 'x/b']"},
            "a/m.py x/b/m.py",
            "x/m.py",
        ),
        (
            {
                "pyproject.toml": (
                    "[tool.poetry]\n"
                    "packages = [{include = 'a', from = 'lib'}]\n"
                    "include = ['lib/a/*.sql']"
                )
            },
            "lib/a/m.py lib/a/q.sql",
            "m.py",
        ),
        ({"pyproject.toml": "[tool.pdm.build]\npackage-dir = 'code'"}, "code/a/m.py", "m.py"),
        (
            {"pyproject.toml": backend("maturin") + "[tool.maturin]\npython-source = 'python'"},
            "python/a/m.py src/lib.rs",
            "Cargo.toml a.c",
        ),
        (
            {
                "setup.cfg": dedent("""\
                    [options]
                    package_dir =
                      =lib
                    [options.package_data]
                    a = *.json""")
            },
            "lib/a/m.py lib/a/d.json",
            "m.py lib/b/d.json",
        ),
        (
            {
                "setup.py": "setup(packages=['a'], ext_modules=[E()])",
                "MANIFEST.in": "recursive-include a *.csv\ninclude tox.ini t/*.csv",
            },
            "a/m.py a/d/x.csv c/x.c",
            "setup.py tox.ini t/x.csv",
        ),
        (
            {"pyproject.toml": NAMED, "p/b/pyproject.toml": NAMED},
            "src/a/m.py p/b/src/b/m.py",
            "p/b/docs/conf.py",
        ),
        (
            {"manage.py": "setdefault('DJANGO_SETTINGS_MODULE', 'config.settings.dev')"},
            "config/urls.py",
            "manage.py config/settings/dev.py config/settings/test.py",
        ),
        (
            {"pytest.ini": "addopts = --ds=site.ci", "site/ci.py": "from .base import *"},
            "site/urls.py",
            "site/ci.py site/base.py site/local_settings.py",
        ),
    ],
    ids=[
        "no packaging",
        "only a version",
        "broken files",
        "src",
        "flit",
        "hatch",
        "poetry",
        "pdm",
        "maturin",
        "setup.cfg",
        "setup.py",
        "several packages",
        "a settings package",
        "a settings module",
    ],
)
def test_the_source_is_what_the_packaging_says(files, source, others):
    paths = [*source.split(), *others.split()]
    spec = patterns(Pytest().source(project_of(dict.fromkeys(paths, "") | files)))
    assert [path for path in paths if spec.match_file(path)] == source.split()


@pytest.mark.parametrize(
    ("path", "folder", "loads", "other"),
    [
        ("calc.py", "", "import os, calc", "import calculus"),
        ("src/ns/shop/a/b.py", "src/ns/shop/", "from ns import shop", "from ns import other"),
        (
            "src/ns/shop/a/b.py",
            "src/ns/shop/",
            "from ns.shop.a import b",
            "from other.shop import b",
        ),
        ("packages/one/one.py", "packages/one/", "from one import x", "import packages"),
        ("rust/lib.rs", "rust/", "import anything", "pass"),
    ],
)
def test_a_package_is_known_by_its_imports(path, folder, loads, other):
    files = {"src/ns/shop/__init__.py": "", "packages/one/pyproject.toml": ""}
    package = Pytest().package_of(path, project_of(files))
    assert package.folder == folder
    assert re.search(package.imported_by, loads)
    assert not re.search(package.imported_by, other)


@pytest.mark.parametrize(
    ("path", "old", "new", "is_taken", "asks"),
    [
        (
            "pyproject.toml",
            "[project]\nversion = '1'",
            dedent("""\
                [project]
                version = '2'
                [tool.setuptools]
                py-modules = ['a']"""),
            True,
            False,
        ),
        ("pyproject.toml", "[project]", "[project]\n[tool.pytest.ini_options]", False, False),
        ("pyproject.toml", "[project]", "[project]\ndependencies = ['a']", False, True),
        ("a/pyproject.toml", "", "[dependency-groups]\ndev = ['a']", False, True),
        (
            "setup.cfg",
            "[options]\ninstall_requires = a",
            "[options]\ninstall_requires = a>2",
            False,
            True,
        ),
        ("setup.cfg", "[metadata]\nversion = 1", "[metadata]\nversion = 2", False, False),
        (
            "setup.py",
            "A = ['a']\nsetup(install_requires=A)",
            "A = ['b']\nsetup(install_requires=A)",
            False,
            True,
        ),
        ("requirements/dev.txt", "a", "a==2", False, True),
    ],
)
def test_changes_to_packaging_are_told_apart(path, old, new, is_taken, asks):
    old, new = old.encode(), new.encode()
    assert Pytest().with_new_packaging(path, old, new) == (new if is_taken else old)
    assert Pytest().changes_dependencies(path, old, new) == asks


def run_written(folder, files):
    write(folder, files)
    (tool,) = Pytest().commands(project_of(files, folder))
    assert not any(os.sep + "bin" in word for word in tool.command)
    env = {**tool.env, "PATH": PATH, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    done = anyio.run(execute, Command(tool.command, env, None, folder, "", folder))
    return {key: test.passed for key, test in done.tests.items()}


@pytest.mark.slow
def test_toxs_steps_and_variables_are_kept(tmp_path):
    tox = """[testenv]
setenv =
    MODE = {env:ABSENT:full}
    COVERAGE_FILE = {toxworkdir}/.coverage
commands =
    {envpython} -c "open('made', 'w')"
    lint: absent-linter
    pytest --basetemp={envtmpdir} \\
        {posargs:{toxinidir}/checks}
"""
    test = "import os\ndef test_a(): assert os.environ['MODE'] == 'full' and os.path.exists('made')"
    files = {"tox.ini": tox, "checks/test_a.py": test, "test_other.py": "def test_b(): pass"}
    assert run_written(tmp_path, files) == {"checks.test_a::test_a": True}


@pytest.mark.parametrize("step", ["cp a {envtmpdir}", "pip install -e ."])
def test_a_step_of_tox_that_cannot_be_kept_is_named(step):
    with pytest.raises(InputError, match=re.escape(step)):
        Pytest().commands(project_of({"tox.ini": f"[testenv]\ncommands =\n  {step}\n  pytest"}))


@pytest.mark.slow
def test_a_compiled_part_is_built_afresh(tmp_path):
    code = """#include <Python.h>
static struct PyModuleDef m = {PyModuleDef_HEAD_INIT, "fast"};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&m); }
"""
    setup = "from setuptools import *\nsetup(ext_modules=[Extension('fast', ['fast.c'])])"
    files = {"setup.py": setup, "fast.c": code, "test_a.py": "def test_a(): import fast"}
    assert run_written(tmp_path, files) == {"test_a::test_a": True}
    with pytest.raises(ProbeError, match=r"(?s)wrote no test report.*fast\.c"):
        run_written(tmp_path, files | {"fast.c": "Some prose."})


def test_a_new_worktree_uses_the_main_checkouts_environment(tmp_path):
    main, linked = tmp_path / "main", tmp_path / "linked"
    venv.create(main / ".venv", symlinks=True)
    git = "git -c user.name=a -c user.email=a@example.com"
    steps = f"git init -q && {git} commit -q --allow-empty -m a && git worktree add -q {linked}"
    subprocess.run(steps, shell=True, cwd=main, check=True)
    for root in main, linked:
        command = Pytest().prepared(Command(["python3"], {}, None, root, "", root))
        assert shutil.which("python3", path=command.env["PATH"]) == str(main / ".venv/bin/python3")


@pytest.mark.slow
def test_uv_in_a_copy_leaves_the_users_environment_alone(tmp_path):
    origin, copy = tmp_path / "origin", tmp_path / "copy"
    files = {
        "pyproject.toml": (
            "[build-system]\n"
            'requires = ["uv_build"]\n'
            'build-backend = "uv_build"\n'
            f'{NAMED}version = "1"'
        ),
        "src/my_shop/__init__.py": "",
        "test_a.py": "import unittest\nclass A(unittest.TestCase):\n def test_a(self): pass",
    }
    argv = [
        "uv",
        "run",
        "python",
        "-m",
        "invariant_unittest",
        "--report={report}",
        "-m",
        "unittest",
    ]
    env = {"PATH": PATH, "UV_OFFLINE": "1", "UV_NO_CACHE": "1", "UV_PYTHON": sys._base_executable}
    write(origin, files)
    write(copy, files)
    (copy / ".venv").symlink_to(origin / ".venv")
    for root in origin, copy:
        assert not anyio.run(execute, Command(argv, env, None, root, "", origin)).doubt
    (link,) = origin.glob(".venv/lib/*/site-packages/my_shop.pth")
    assert link.read_text().strip() == str(origin / "src")
