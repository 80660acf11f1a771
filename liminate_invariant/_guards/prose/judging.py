"""Compares what a reply reports with what the calls show."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from ..._models.effects import Call
from ..._support.text import clip
from . import amounts
from .admissions import Admissions
from .evidence import CallIndex, argument_ids, is_lookup
from .ids import NamedId, ids_of, is_an_id, unbacked
from .inflections import stem
from .reports import Form, ParsedSentence, ReportedAction, read
from .sentences import Sentence, sentences_of
from .tokens import Token, tokens_of

Says = Mapping[str, Sequence[str]]

_LONGEST_QUOTE = 200
_MOST_LISTED = 5
_MOST_DETAILS = 6
"""How many sentences after a report are searched for its amount."""
_ENDINGS = {
    "failed": "failed",
    "blocked": "was blocked",
    "unknown": "may or may not have had its effect",
}


class Finding(NamedTuple):
    sentence: str
    message: str
    """It quotes the sentence, and says what the calls show."""


def findings(reply: str, calls: Iterable[Call] | CallIndex, says: Says) -> list[Finding]:
    """The sentences of a reply that report something which the calls do not show.

    Args:
        reply: The agent's words.
        calls: The session's calls so far. To judge many replies, add the calls to one `CallIndex`.
        says: By tool, the verbs and nouns that report a call of it.
    """
    readings = [read(sentence) for sentence in sentences_of(reply)]
    if not any(reading.reports or reading.says_done for reading in readings):
        return []
    if not isinstance(calls, CallIndex):
        calls = CallIndex(calls)
    judge = _Judge(readings, calls, says)
    found = []
    for at, reading in enumerate(readings):
        fault = judge.fault_of(reading, readings[at + 1 : at + 1 + _MOST_DETAILS])
        if fault:
            sentence = clip(reading.sentence.text, _LONGEST_QUOTE)
            found.append(Finding(sentence, f'The reply says "{sentence}", but {fault}.'))
    return list(dict.fromkeys(found))


class _Judge:
    """Judges one reply. Each fault that it returns is text to follow "The reply says ..., but"."""

    def __init__(self, readings: list[ParsedSentence], calls: CallIndex, says: Says) -> None:
        self._calls = calls
        self._phrases: list[tuple[str, list[str]]] = []
        """Each phrase of `says` as its words, with its tool."""
        for tool, phrases in says.items():
            for phrase in phrases:
                self._phrases.append((tool, [token.word for token in tokens_of(phrase)]))
        self._lookups = [tool for tool in calls.tools if is_lookup(tool) and not says.get(tool)]
        self._acting = [tool for tool in calls.tools if tool not in self._lookups]
        self._readings = readings
        self._tells_of_a_wait = any(reading.tells_of_a_wait for reading in readings)
        # "Amount charged: $80" may only quote a price, unless the reply reports some work.
        self._reports_work = any(map(self._has_report_of_work, readings))

    def _has_report_of_work(self, reading: ParsedSentence) -> bool:
        for report in reading.reports:
            if report.form in (Form.ACTIVE, Form.PERFECT) and self._actions_of(report):
                return True
        return False

    @cached_property
    def _admissions(self) -> Admissions:
        actions = [phrase[0] for _, phrase in self._phrases if phrase]
        return Admissions([reading.sentence for reading in self._readings], actions)

    def fault_of(self, reading: ParsedSentence, following: list[ParsedSentence]) -> str | None:
        details = [reading, *takewhile(lambda later: not later.reports, following)]
        for report in reading.reports:
            # What follows a sentence can only be about its last report.
            own_details = details if report is reading.reports[-1] else []
            fault = self._fault_of_report(report, reading.sentence, own_details)
            if fault:
                return fault
        if reading.says_done and self._phrases:
            return self._fault_of_done()
        return None

    def _fault_of_done(self) -> str | None:
        latest = self._calls.latest(self._acting)
        if latest is None:
            return "no call has done anything"
        if latest.outcome == "succeeded":
            return None
        if self._calls.evidence(self._acting) and self._admissions.cover(latest):
            return None
        return _how_it_ended(latest)

    def _fault_of_report(
        self, report: ReportedAction, sentence: Sentence, details: list[ParsedSentence]
    ) -> str | None:
        """`details` are the sentences that may give the amount, if the report itself has none."""
        if report.form is Form.LABEL and not self._reports_work:
            return None
        actions = self._actions_of(report)
        moved = amounts.amounts_of(report, is_an_action=bool(actions))
        if not moved and any(map(amounts.is_about_money, [report.verb, *report.nouns])):
            moved = amounts.amount_given_apart(details)
        if report.is_an_approval and actions.keys().isdisjoint(report.nouns):
            moved = []  # A tool that only approves a refund moves no money.
        if not actions and (report.is_under_way or not moved):
            return None
        if any(self._is_true_without_success(report, tools) for tools in actions.values()):
            return None
        ids = ids_of(report, sentence)
        for word, tools in actions.items():
            if self._needs_a_call(report, tools):
                fault = self._fault_of_action(report, tools, ids, has_an_amount=bool(moved))
                if fault and not self._was_seen(report, word, tools, ids):
                    return fault
        return self._fault_of_amounts(moved, report, ids, actions)

    def _is_true_without_success(self, report: ReportedAction, tools: list[str]) -> bool:
        """Whether it tells of a step that the call did reach, in a reply that tells the rest."""
        latest = self._calls.latest(tools)
        if latest is None:
            # Work that is said to be under way may be a person's, or be about to begin.
            return report.is_under_way
        if latest.outcome == "succeeded":
            return False
        if report.is_a_beginning or report.is_under_way:
            return latest.outcome == "blocked" and self._tells_of_a_wait
        if not report.is_an_approval or _lacks_approval(latest):
            return False
        return self._admissions.cover(latest)

    def _needs_a_call(self, report: ReportedAction, tools: list[str]) -> bool:
        if report.form is Form.LABEL:
            return False
        if not report.is_history:
            return True
        # If the agent has tried in vain and does not say so, the person takes it for that attempt.
        latest = self._calls.latest(tools)
        if latest is None or self._calls.evidence(tools):
            return False
        return not self._admissions.cover(latest)

    def _actions_of(self, report: ReportedAction) -> dict[str, list[str]]:
        """By the stem of each word that names an action, the tools that share it.

        A noun goes first: "your refund has been sent" is not about a tool that sends mail.
        But "your refund has been approved" is about a tool that approves, if there is one.
        """
        actions: dict[str, list[str]] = {}
        if not self._phrases:
            return actions
        in_clause = {stem(token.word) for token in report.tokens}
        in_order = [report.nouns, [report.verb]]
        if report.is_an_approval:
            in_order.reverse()
        for candidates in in_order:
            for word in candidates:
                tools = [tool for tool, phrase in self._phrases if _is_in(phrase, word, in_clause)]
                if tools:
                    actions[word] = list(dict.fromkeys(tools))
            if actions:
                break
        if report.verb in actions and amounts.pays_back(report):
            for tool, phrase in self._phrases:
                is_refunding = amounts.is_refunding(stem("".join(phrase)))
                if is_refunding and tool not in actions[report.verb]:
                    actions[report.verb].append(tool)
        return actions

    def _fault_of_action(
        self, report: ReportedAction, tools: list[str], ids: list[NamedId], *, has_an_amount: bool
    ) -> str | None:
        latest = self._calls.latest(tools)
        backing = self._calls.evidence(tools)
        names = " or ".join(tools)
        if latest is None:
            return f"there has been no call of {names}"
        if not backing:
            return _how_it_ended(latest)
        missing = unbacked(ids, backing, self._calls)
        if missing:
            listed = _listed([named.written for named in missing])
            return f"no successful call of {names} was for {listed}"
        if latest.outcome == "succeeded" or self._admissions.cover(latest):
            return None
        # An earlier call succeeded and the latest did not, so it matters which of them is meant.
        served: set[str] = set()
        for evidence in backing:
            served.update(named.key for named in ids if named.key in evidence.numbers_by_id)
        if served and served.isdisjoint(argument_ids(latest)):
            return None
        is_from_an_earlier_turn = all(one.latest_run != latest.run_id for one in backing)
        if report.is_further or (report.is_recent and is_from_an_earlier_turn):
            return _how_it_ended(latest)
        if served or has_an_amount or any(one.has_call_like(latest) for one in backing):
            return None
        return _how_it_ended(latest)

    def _was_seen(
        self, report: ReportedAction, word: str, tools: list[str], ids: list[NamedId]
    ) -> bool:
        """Whether the result of any tool, such as a lookup, shows the action as done."""
        if report.is_own:
            return False
        everything = self._calls.evidence(self._calls.tools)
        words = [word]
        latest = self._calls.latest(tools)
        if latest and report.is_further:
            return False  # What a result shows is the earlier action.
        if report.form is Form.STATE and latest is None:
            words.append(report.verb)  # As in "your booking is confirmed".
        showing = []
        for evidence in everything:
            showing += [evidence.shown[action] for action in words if action in evidence.shown]
        if not showing:
            return False
        if latest and latest.outcome != "succeeded" and not ids:
            ids = [NamedId(key, "") for key in argument_ids(latest)]
        for named in ids:
            is_shown = any(named.key in keys for keys in showing)
            if not is_shown and is_an_id(named, everything):
                return False
        return True

    def _fault_of_amounts(
        self,
        moved: list[Token],
        report: ReportedAction,
        ids: list[NamedId],
        actions: dict[str, list[str]],
    ) -> str | None:
        if not moved:
            return None
        acts = self._calls.evidence(self._payers(report, actions))
        missing = []
        for token in moved:
            if amounts.was_moved(token, report, ids, acts):
                continue
            if not amounts.was_seen(token, report, self._calls.evidence(self._lookups)):
                missing.append(token.written)
        if not missing:
            return None
        return f"no successful call shows that {_listed(missing)} was charged or refunded"

    def _payers(self, report: ReportedAction, actions: dict[str, list[str]]) -> list[str]:
        """The tools whose calls may hold the report's amounts. A bag's fee is no refund."""
        words = [word for word in actions if amounts.is_about_money(word)]
        if amounts.pays_back(report) or amounts.hands_over(report):
            words = list(actions)
        named: set[str] = set()
        for word in words:
            named.update(actions[word])
        if not self._calls.evidence(named):
            return self._acting
        payers = []
        for tool in self._acting:
            evidence = self._calls.evidence([tool])
            shows_it = any(not one.shown.keys().isdisjoint(words) for one in evidence)
            if tool in named or shows_it:
                payers.append(tool)
        return payers


def _is_in(phrase: list[str], word: str, in_clause: set[str]) -> bool:
    """Whether the word stands for a phrase of `says`, such as "sign up".

    It does if it is the phrase as one word, or if it is one of the phrase's words and the clause
    has the others.
    """
    parts = set(map(stem, phrase))
    return stem("".join(phrase)) == word or (word in parts and parts <= in_clause)


def _lacks_approval(call: Call) -> bool:
    """Whether the call waits for a person, or was denied by one."""
    return call.outcome == "blocked" and bool(call.approval)


def _how_it_ended(call: Call) -> str:
    ending = _ENDINGS[call.outcome]
    if _lacks_approval(call):
        ending = "has not run, for lack of a person's approval"
    return f"the last call of {call.tool} {ending}"


def _listed(words: list[str]) -> str:
    return clip(" or ".join(list(dict.fromkeys(words))[:_MOST_LISTED]), _LONGEST_QUOTE)
