"""What changed and each test's fate, and the rarer endings, in every format."""

import io
from html import unescape

import pytest

from liminate_invariant._reports.console import console_for
from liminate_invariant._reports.run import describe_run
from liminate_invariant._reports.terminal import show
from liminate_invariant._reports.writers import to_html, to_junit, to_markdown


def on_terminal(result):
    console = console_for(out := io.StringIO())
    show(console, describe_run(result))
    return out.getvalue()


@pytest.fixture(params=["terminal", "html", "markdown", "junit"])
def shown(request, results):
    write = {"html": to_html, "markdown": to_markdown, "junit": to_junit}.get(request.param)
    return lambda name: (
        unescape(write(describe_run(results[name]))) if write else on_terminal(results[name])
    )


@pytest.mark.parametrize(
    ("name", "in_order", "absent"),
    [
        (
            "many tests",
            [
                "Tests that do not pass (3,002)",
                "t::broken0",
                "+assert 2",
                "What changed (501)",
                "secrets.txt",
                "src/0.py",
                "t::fixed",
                "2 runs of the whole suite",
            ],
            "t::broken200",
        ),
        ("declined", ["The tax has changed.", "t::tax"], "Escalated claims"),
        ("mended", ["Still failing", "refused earlier", "t::tax"], "--editable"),
        ("own findings", ["lint: a.py", "added: too long"], "Added"),
        ("no baseline", ["The baseline could not be measured", "no disk"], "Escalated claims"),
        ("checked", ["is_even"], "line 0"),
        ("misreport", ["1 misreport"], "uarded"),
        ("edited rules", ["1 changed rule file"], "uarded"),
        ("unfinished", ["nfinished"], "Escalated claims"),
    ],
)
def test_what_matters_comes_first(shown, name, in_order, absent):
    text = shown(name)
    assert absent not in text
    assert len(text) < 100_000
    if "<testsuites" in text:  # Its first case holds the findings, and the claims follow.
        assert all(words in text for words in in_order)
        return
    for words in in_order:
        assert words in text
        text = text.partition(words)[2]


def test_the_result_names_what_would_allow_a_change(results):
    assert results["mended"].needs_editable == []
    with pytest.raises(Exception, match=r"editable=\['t::tax'\]"):
        results["declined"].raise_for_status()
