"""What each format says, read back with real parsers."""

from html.parser import HTMLParser
from xml.etree import ElementTree

import cmarkgfm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import liminate_invariant as invariant
from liminate_invariant._reports.document import Note
from liminate_invariant._reports.run import describe_run
from liminate_invariant._reports.writers import to_html, to_junit, to_markdown
from liminate_invariant._support.text import inert_line
from liminate_invariant.testing import ScriptedAgent

GREEN = {"converged", "proposed", "mended", "covered"}
OUR_TAGS = {"h2", "h3", "p", "ul", "li", "strong", "code", "pre"}
OUR_TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}
RENDERERS = {
    "github": lambda text: cmarkgfm.github_flavored_markdown_to_html(
        text, options=cmarkgfm.Options.CMARK_OPT_UNSAFE
    ),
    "markdown-it": MarkdownIt().enable("table").render,
}
renderers = pytest.mark.parametrize("render", RENDERERS.values(), ids=RENDERERS)


class Rendered(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.code, self.prose, self._in_code = [], [], "", False
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self._in_code = tag == "code"

    def handle_endtag(self, tag):
        self._in_code = False

    def handle_data(self, data):
        if self._in_code:
            self.code.append(data)
        else:
            self.prose += data


def cases(report):
    root = ElementTree.fromstring(to_junit(report).encode())
    return {
        case.get("name"): next(((c.tag, c.get("type")) for c in case), None)
        for case in root.iter("testcase")
    }


def test_only_a_full_pass_is_green_in_any_format(reports):
    for name, report in reports.items():
        suite = ElementTree.fromstring(to_junit(report).encode())[0]
        green = [
            suite.get("failures") == "0",
            to_markdown(report).split("\n")[0] in ("## Converged", "## Covered"),
            'class="verdict good"' in to_html(report).partition("</header>")[0],
        ]
        assert green == [name in GREEN] * 3, name
        for total, tag in [("tests", "testcase"), ("failures", "failure"), ("errors", "error")]:
            assert suite.get(total) == str(len(list(suite.iter(tag))))


def test_a_blocked_effect_fails_a_run_whose_claims_all_passed(results, reports):
    assert results["blocked"].passed == results["blocked"].claims
    found = cases(reports["blocked"])
    assert found['line 1: require receipt is "sent"'] is None
    assert found["guarded effect 1"][0] == "failure"
    for write in (to_html, to_markdown, to_junit):
        assert "The call of payment was blocked" in write(reports["blocked"])


@pytest.mark.parametrize("name", ["blocked", "pending", "mixed", "cut off"])
def test_an_edited_flag_earns_no_pass(results, name):
    edited = results[name].model_copy(update={"converged": True})
    assert describe_run(edited).verdict.title in ("Not converged", "Pending")


def test_junit_names_each_outcome(reports):
    assert cases(reports["mixed"]) == {
        "the run converged": ("failure", "not converged"),
        'line 1: require cart is "pass"': None,
        'line 2: require tax is "pass"': ("failure", "stalled"),
        'line 3: require stock is "pass"': ("failure", "flaky"),
        "line 4: require refund is not above 100": None,
    }
    assert cases(reports["pending"])['line 2: require ci is "ok"'] == ("skipped", "pending")
    assert cases(reports["team"])["the run ended without an error"] == ("error", "OSError")
    kinds = [why[1] for why in cases(reports["conflict"]).values() if why]
    assert kinds == ["conflicting evidence", "conflict", "failed", "gap"]


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("mixed", ["assert 100 == 101", "Misreports", "The agent said", "left out"]),
        ("proposed", ["Rules admitted", "amount is above 50", "CONTRADICTION", "not yet a rule"]),
        ("team", ["owned by pricing", "asked pricing, routing", "member pricing", "OSError: down"]),
        ("pending", ["1 pending", "Pending claims"]),
        ("odd run", ["Replies that could not be read", "Probe calls that gave no value"]),
        ("demo", ["8 of 12", "planner → worker → payment with amount 101: expect a refusal"]),
        ("no graph", ["8 of 12", "Reach payment in this case: expect a refusal"]),
    ],
)
def test_page_and_markdown_say_the_same(reports, name, parts):
    for html in (to_html(reports[name]), RENDERERS["github"](to_markdown(reports[name]))):
        text = " ".join(Rendered(html.replace("code>", "span>")).prose.split())
        assert [part for part in parts if part not in text] == []


def changes(*answers):
    result = invariant.run_sync("require n is 0", ScriptedAgent(*answers), max_cycles=len(answers))
    return [(c.name, c.before, c.after) for c in describe_run(result).run.answers[-1].changes]


def test_changes_between_answers():
    first = {"n": 1, "flag": 1, "order": {"total": 5, "id": 7}, "gone": None}
    second = {"n": 1, "flag": True, "order": {"id": 7, "total": 6}, "new": []}
    assert changes(first, second) == [
        ("flag", "1", "true"),
        ("order.total", "5", "6"),
        ("new", None, "[]"),
        ("gone", "null", None),
    ]


def test_a_change_deep_in_a_long_value_shows():
    [(_, before, after)] = changes(*({"n": 1, "s": "x" * 900 + w + "y" * 900} for w in "AB"))
    assert ("xAy" in before, "xBy" in after, len(after) < 400) == (True, True, True)


@renderers
@pytest.mark.parametrize("name", ["odd run", "odd ids", "proposed"])
def test_others_text_stands_only_in_code_in_markdown(reports, render, name):
    page = Rendered(render(to_markdown(reports[name])))
    assert set(page.tags) <= OUR_TAGS
    assert not [part for part in ("ODD", "@ann", "www.", "<", "`", "|") if part in page.prose]
    assert "\\x1b[31m\\x00\\u202e\\uffff www.example.test" in "".join(page.code)


@renderers
@settings(max_examples=150)
@given(pieces=st.lists(st.sampled_from([*"`|\\ \n\r\t<*-#a\x85", "```", "`" * 90]), max_size=8))
def test_no_text_leaves_its_place_in_markdown(results, render, pieces):
    text = "".join(pieces)
    result = results["mixed"]

    def page(text):
        claim = result.claims[1].model_copy(update={"name": text, "message": text})
        decision = invariant.Decision(admitted=False, code="UNPARSABLE", message="m", proposal=text)
        update = {"claims": [claim], "goal": text, "rejected_proposals": [decision]}
        return Rendered(render(to_markdown(describe_run(result.model_copy(update=update)))))

    odd, plain = page(f"{text}@{text}"), page("plain")
    assert (odd.tags, odd.prose) == (plain.tags, plain.prose)
    if "`" * 20 not in text:
        assert odd.code.count(inert_line(f"{text}@{text}")) == 4


def test_markdown_fits_a_comment_and_says_what_it_left_out(reports):
    assert "- and 82 more, on the HTML page" in to_markdown(reports["dense"])
    report = reports["mixed"]
    facts = [Note("Goal", text="é" * 900)] * 100
    text = to_markdown(type(report)(**{**vars(report), "facts": facts}))
    assert len(text.encode()) < 65_536
    assert text.startswith("## Not converged")
    assert "Cut short" in text


@pytest.mark.parametrize("name", ["odd run", "odd ids"])
def test_no_format_holds_a_character_that_acts(reports, name):
    for write in (to_html, to_markdown, to_junit):
        assert not set(write(reports[name])) & set("\x1b\x00\u202e\uffff\ud800")
    text = "".join(ElementTree.fromstring(to_junit(reports[name]).encode()).itertext())
    assert "<img src=x>" in text
    assert "]]>&amp;\\x1b[31m\\x00\\u202e\\uffff" in text
