"""`Probe.settings`: equal for equal meanings, and different for different ones."""

import re
import sys
from pathlib import Path

import pytest

from liminate_invariant import Probe
from liminate_invariant.probes import changes, command, http, junit, output, suite

TESTS = ["pytest", "{report}"]
URL = "https://shop.test/health"
REQUIRED = {command: TESTS, output: TESTS, junit: TESTS, suite: TESTS, http: URL}
CHOICES = {
    command: {"pending": 3, "env": {"A": "1"}, "protect": ["a"]},
    output: {"json": True, "status": [0, 1], "env": {"A": "1"}, "protect": ["a"]},
    junit: {"env": {"A": "1"}, "protect": ["a"]},
    http: {"status": 204, "json": True, "headers": {"Accept": "a"}},
    suite: {"env": {"A": "1"}, "base": "main", "hidden": "a"}
    | {"protect": ["a"], "editable": ["a"], "quarantine": ["a"]},
    changes: {"allow": ["a"], "base": "main"},
}


@pytest.mark.parametrize("maker", CHOICES)
def test_each_argument_that_is_not_at_its_default_has_a_digest(maker):
    first = [REQUIRED[maker]] if maker in REQUIRED else []
    plain = maker(*first, timeout=5).settings
    assert plain["kind"] == maker.__name__
    assert len(plain) == 1 + len(first)
    for name, value in CHOICES[maker].items():
        probe = maker(*first, **{name: value})
        assert probe.settings.keys() - plain.keys() == {name}
        assert re.fullmatch("[0-9a-f]{12}", probe.settings[name])
        assert Probe(probe) in {probe}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (command(["a", "b"]), command(("a", Path("b")), cwd="c", samples=2, independent=True)),
        (command(["python"]), command([sys.executable], env={}, protect=[])),
        (output(["a"]), output(["a"], status=[0])),
        (output(["a"], status=[0, 1]), output(["a"], status=(1, 0, 1))),
        (junit(["a"], report="r.xml"), junit(["a"], report=Path("r.xml"))),
        (command(["a"], env={"A": "1", "B": "2"}), command(["a"], env={"B": "2", "A": "1"})),
        (suite(TESTS, hidden="h"), suite(TESTS, hidden=Path.cwd() / "x/../h")),
        (http("https://a:1@shop.test/?token=1"), http("https://b:2@shop.test/?token=2")),
        (http(URL, headers={"X-Api-Key": "1"}), http(URL, headers={"x-api-key": "2"})),
        (command(["a"], env={"DB": "pg://a:1@db/x"}), command(["a"], env={"DB": "pg://a:2@db/x"})),
    ],
)
def test_equal_meanings(one, other):
    assert one.settings == other.settings


@pytest.mark.parametrize(
    ("name", "counts"),
    [(name, False) for name in ("GH_TOKEN", "PGPASSWORD", "Cookie", "Authorization", "apiKeyId")]
    + [(name, True) for name in ("GIT_AUTHOR_NAME", "PASS_RATE", "MAX_TOKENS", "KEYWORD")],
)
def test_a_credential_counts_by_its_name_only(name, counts):
    one, other = (command(["a"], env={name: value}).settings for value in "12")
    assert (one != other) == counts
    assert "env" in one


def test_different_meanings():
    assert command(["a", "b"]).settings != command(["a b"]).settings
    assert http(f"{URL}?deep=1").settings != http(f"{URL}?deep=0").settings
    assert changes(allow=["*", "!a"]).settings != changes(allow=["!a", "*"]).settings


def test_settings_are_kept_and_compared():
    plain = Probe(print, samples=2)
    described = plain.with_settings({"kind": "mine"})
    assert (plain.settings, described.samples) == ({}, 2)
    assert Probe(described, timeout=1).settings == {"kind": "mine"}
    assert plain != described
