from textwrap import dedent

import pytest

from liminate_invariant._syntax.isolation import keeps_to_itself
from liminate_invariant._syntax.records import FileEdit

STARTS = {
    "py": "import sys, shop\nsys.path.insert(0, 'src')\n",
    "js": "const shop = require('shop');\n",
    "go": "package shop\n",
}


def may_add(language, code):
    old = STARTS[language]
    return keeps_to_itself(FileEdit(f"test.{language}", old.encode(), f"{old}{code}\n".encode()))


@pytest.mark.parametrize(
    ("language", "code"),
    [
        (
            "py",
            dedent("""\
                import os
                CASES = [1]
                class TestA:
                  n = 1
                  def test(self): self.n = 2"""),
        ),
        ("py", "def test(monkeypatch): monkeypatch.setattr(shop, 'tax', 0)"),
        ("py", "@patch('shop.tax')\ndef test(tax):\n  with patch('shop.fee'): pass"),
        ("py", "def test(): cart = shop.Cart(); cart.tax = 0; cart.items.append(1)"),
        ("py", "def test(tmp_path): (tmp_path / 'a').write_text('')"),
        ("js", "describe('a', () => { beforeEach(() => { jest.spyOn(shop, 'tax') }) })"),
        ("js", "test.each([1])('a', () => { const cart = new shop.Cart(); cart.tax = 0 })"),
        ("js", "const testOnUnix = test; testOnUnix('a', () => {})"),
        ("go", 'func TestA(t *testing.T) { n := 1; n = 2; n++; t.Setenv("A", "") }'),
    ],
)
def test_an_ordinary_test_keeps_to_itself(language, code):
    assert may_add(language, code)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("py", "def broken("),
        ("py", "shop.configure()"),
        ("py", "class TestA:\n  shop.configure()"),
        ("py", "pytest_plugins = ['a']"),
        ("py", "def test(): shop.tax = 0"),
        ("py", "def test(): alias = shop.Cart; del alias.tax"),
        ("py", "def test(): setattr(shop, 'tax', 0)"),
        ("py", "def test(): sys.modules['shop'] = None"),
        ("py", "def test(): shop.RATES.update(a=1)"),
        ("py", "def test(): exec('1')"),
        ("py", "def test(): patch('shop.tax').start()"),
        ("py", "def test(): open('shop.py', 'w')"),
        ("py", "@pytest.fixture(scope='session', autouse=True)\ndef a(): pass"),
        ("js", "beforeEach(() => {})"),
        ("js", "test('a', () => { shop.tax = 0 })"),
        ("js", "test('a', () => { Object.assign(shop, {}) })"),
        ("js", "test('a', () => { delete process.env.A })"),
        ("go", "func init() {}"),
        ("go", "func TestMain(m *testing.M) {}"),
        ("go", "func TestA(t *testing.T) { tax = 0 }"),
        ("go", 'func (c Cart) String() string { return "" }'),
    ],
)
def test_an_edit_that_may_reach_other_files_does_not(language, code):
    assert not may_add(language, code)


def test_taking_away_the_end_of_a_patch_reaches_other_files():
    new = b"def test():\n  fake = patch('a.b')\n  fake.start()\n"
    assert not keeps_to_itself(FileEdit("test_a.py", new + b"  fake.stop()\n", new))


def test_a_changed_go_helper_reaches_the_rest_of_its_package():
    old = b"package a\nfunc want() int { return 1 }\n"
    assert not keeps_to_itself(FileEdit("a_test.go", old, old.replace(b"1", b"2")))
