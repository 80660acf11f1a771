"""Reports and selection, against the real unittest and Django."""

import os
import sys

import anyio
import pytest

from liminate_invariant._runners.command import Command
from liminate_invariant._runners.execution import execute
from liminate_invariant._runners.project import Project
from liminate_invariant._runners.pytest import Pytest
from liminate_invariant._runners.unittest import Unittest

pytestmark = pytest.mark.slow

CASES = """
import unittest
class Cart(unittest.TestCase):
    def test_total(self): self.assertEqual(1, 2)
    def test_total_live(self): pass
    def test_off(self): self.skipTest("no")
    @unittest.expectedFailure
    def test_known(self): assert 0
    @unittest.expectedFailure
    def test_mended(self): pass
    def test_parts(self):
        for n in range(2):
            with self.subTest(n=n): assert n
    def test_some(self):
        for n in range(2):
            with self.subTest(n=n): n or self.skipTest("no")
    def test_nested(self):
        unittest.TextTestRunner().run(Cart("test_total"))
class NoFixture(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError("no disk")
    def test_a(self): pass
"""
DJANGO = {
    "settings.py": """SECRET_KEY = "x"
INSTALLED_APPS = ["shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
""",
    "shop/__init__.py": "",
    "shop/models.py": "from django.db import models\nclass Item(models.Model): pass",
    "shop/tests.py": """from django.test import TestCase
from .models import Item
class A(TestCase):
    def test_none(self): self.assertEqual(Item.objects.count(), 0)
    def test_off(self): self.skipTest("no")
class B(TestCase):
    def test_none(self): Item.objects.create()
""",
}
START = "import os, sys, django\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'settings')\n"
MANAGE = f"{START}from django.core import management\nmanagement.execute_from_command_line()"
RUNTESTS = f"""{START}django.setup()
from django.test.runner import DiscoverRunner
sys.exit(DiscoverRunner(failfast=True).run_tests(["shop"]))
"""


@pytest.fixture
def written(tmp_path):
    """Makes a project, and gives the command that `init` would write for it."""

    def make(files):
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(text)
        project = Project(
            tmp_path, list(files), lambda p: files[p].encode() if p in files else None
        )
        assert not Pytest().commands(project)
        (tool,) = Unittest().commands(project)
        env = {"PATH": os.path.dirname(sys.executable)}
        return Command(tool.command, env, None, tmp_path, "", tmp_path)

    return make


def run(command):
    return anyio.run(execute, command)


def outcomes(done):
    return {key: (test.passes, test.failures) for key, test in done.tests.items()}


def test_every_outcome_is_reported_though_the_command_fails_fast(written):
    done = run(written({"tests/test_cart.py": CASES}).with_words("--failfast"))
    assert done.runner == "unittest"
    assert {key.removeprefix("tests.test_cart."): v for key, v in outcomes(done).items()} == {
        "Cart::test_total": (0, 1),
        "Cart::test_total_live": (1, 0),
        "Cart::test_off": (0, 0),
        "Cart::test_known": (0, 0),
        "Cart::test_mended": (0, 1),
        "Cart::test_parts": (0, 1),
        "Cart::test_some": (1, 0),
        "Cart::test_some (skipped subtest 1)": (0, 0),
        "Cart::test_nested": (1, 0),
        "NoFixture::test_a": (0, 1),
    }
    assert done.tests["tests.test_cart.Cart::test_known"].expected_to_fail
    failed = done.tests["tests.test_cart.Cart::test_total"]
    assert failed.file == "tests/test_cart.py"
    assert failed.why.startswith("AssertionError: 1 != 2\nTraceback")


def test_tests_are_selected_by_exact_id_and_a_broken_module_by_its_file(written, tmp_path):
    other = "open('loaded', 'w').close()"
    command = written({"test_cart.py": CASES, "test_b.py": "import absent", "test_c.py": other})
    whole = run(command)
    (tmp_path / "loaded").unlink()
    broken = whole.tests["test_b"]
    assert (broken.whole, broken.file) == (True, "test_b.py")
    assert broken.why.startswith("ModuleNotFoundError: No module named 'absent'")
    wanted = [broken, whole.tests["test_cart.Cart::test_total"]]
    again = run(Unittest().select(command, wanted, whole))
    assert list(again.tests) == ["test_b", "test_cart.Cart::test_total"]
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    ("script", "flags"),
    [({"manage.py": MANAGE}, ["--parallel=2"]), ({"runtests.py": RUNTESTS}, [])],
    ids=["manage.py", "runtests.py"],
)
def test_djangos_tests_are_run_and_selected_by_the_projects_own_script(written, script, flags):
    command = written(DJANGO | script).with_words(*flags)
    whole = run(command)
    assert not whole.doubt
    assert outcomes(whole) == {
        "shop.tests.A::test_none": (1, 0),
        "shop.tests.A::test_off": (0, 0),
        "shop.tests.B::test_none": (1, 0),
    }
    again = run(Unittest().select(command, [whole.tests["shop.tests.B::test_none"]], whole))
    assert outcomes(again) == {"shop.tests.B::test_none": (1, 0)}


def test_toxs_django_command_is_followed_less_what_only_writes_reports(written):
    line = "coverage run --source shop ./runtests.py --testrunner xmlrunner.Runner -v2 {posargs}"
    command = written({"tox.ini": f"[testenv]\ncommands = {line}", "runtests.py": RUNTESTS})
    assert (
        " ".join(command.argv)
        == "python3 -m invariant_unittest --report={report} ./runtests.py -v2"
    )
