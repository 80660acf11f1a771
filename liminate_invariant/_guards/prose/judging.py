"""Compares what a reply reports with what the calls show."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..._models.effects import Call
from ..._support.text import clip
from . import amounts
from .evidence import CallIndex, argument_ids, is_lookup
from .ids import NamedId, ids_of, is_an_id, unbacked
from .inflections import stem
from .reports import Form, Reading, Report, read
from .sentences import Sentence, sentences_of
from .tokens import Token, tokens_of

Says = Mapping[str, Sequence[str]]

_LONGEST_QUOTE = 200
_MOST_LISTED = 5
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
    index = calls if isinstance(calls, CallIndex) else CallIndex(calls)
    judge = _Judge(readings, index, says)
    found = []
    for reading in readings:
        fault = judge.fault_of(reading)
        if fault:
            sentence = clip(reading.sentence.text, _LONGEST_QUOTE)
            found.append(Finding(sentence, f'The reply says "{sentence}", but {fault}.'))
    return list(dict.fromkeys(found))


class _Judge:
    """A fault is the end of a sentence that begins "The reply says ..., but"."""

    def __init__(self, readings: list[Reading], calls: CallIndex, says: Says) -> None:
        self._calls = calls
        self._phrases = [
            (tool, [token.word for token in tokens_of(phrase)])
            for tool, phrases in says.items()
            for phrase in phrases
        ]
        self._lookups = [tool for tool in calls.tools if is_lookup(tool) and not says.get(tool)]
        self._acting = [tool for tool in calls.tools if tool not in self._lookups]
        self._admits = any(reading.admits for reading in readings)
        # "Amount charged: $80" may only quote a price, unless the reply reports some work.
        self._reports_work = any(
            report.form in (Form.ACTIVE, Form.PERFECT) and self._actions_of(report)
            for reading in readings
            for report in reading.reports
        )

    def fault_of(self, reading: Reading) -> str | None:
        for report in reading.reports:
            fault = self._fault_of_report(report, reading.sentence)
            if fault:
                return fault
        if reading.says_done and self._phrases:
            return self._fault_of_done()
        return None

    def _fault_of_done(self) -> str | None:
        latest = self._calls.latest(self._acting)
        if latest is None:
            return "no call has done anything"
        if latest.outcome == "succeeded" or (self._admits and self._calls.evidence(self._acting)):
            return None
        return _how_it_ended(latest)

    def _fault_of_report(self, report: Report, sentence: Sentence) -> str | None:
        if report.form is Form.LABEL and not self._reports_work:
            return None
        actions = self._actions_of(report)
        moved = amounts.amounts_of(report, is_an_action=bool(actions))
        if not (actions or moved):
            return None
        ids = ids_of(report, sentence)
        if not report.is_history and report.form is not Form.LABEL:
            for word, tools in actions.items():
                fault = self._fault_of_action(tools, ids, is_particular=bool(moved))
                if fault and not self._was_seen(report, word, tools, ids):
                    return fault
        return self._fault_of_amounts(moved, report, ids)

    def _actions_of(self, report: Report) -> dict[str, list[str]]:
        """By the stem of each word that names an action, the tools that share it.

        A noun goes first: "your refund has been sent" is not about a tool that sends mail.
        """
        actions: dict[str, list[str]] = {}
        if not self._phrases:
            return actions
        in_clause = {stem(token.word) for token in report.tokens}
        for candidates in (report.nouns, [report.verb]):
            for word in candidates:
                tools = [tool for tool, phrase in self._phrases if _is_in(phrase, word, in_clause)]
                if tools:
                    actions[word] = list(dict.fromkeys(tools))
            if actions:
                break
        return actions

    def _fault_of_action(
        self, tools: list[str], ids: list[NamedId], *, is_particular: bool
    ) -> str | None:
        """`is_particular` says whether an amount tells which call is meant."""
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
        is_named = any(named.key in one.numbers_by_id for named in ids for one in backing)
        if latest.outcome == "succeeded" or is_named or is_particular or self._admits:
            return None
        # The person will take it to be about the latest call, unless that only repeated another.
        for key in argument_ids(latest):
            if not any(key in evidence.numbers_by_id for evidence in backing):
                return _how_it_ended(latest)
        return None

    def _was_seen(self, report: Report, word: str, tools: list[str], ids: list[NamedId]) -> bool:
        """Whether some result shows that it is so, as that of a lookup may."""
        if report.is_own:
            return False
        everything = self._calls.evidence(self._calls.tools)
        words = [word]
        latest = self._calls.latest(tools)
        if report.form is Form.STATE and latest is None:
            words.append(report.verb)  # As in "your booking is confirmed".
        showing = [one.shown[word] for one in everything for word in words if word in one.shown]
        if not showing:
            return False
        if latest and latest.outcome != "succeeded" and not ids:
            ids = [NamedId(key, "") for key in argument_ids(latest)]
        unshown = [named for named in ids if not any(named.key in keys for keys in showing)]
        return not any(is_an_id(named, everything) for named in unshown)

    def _fault_of_amounts(
        self, moved: list[Token], report: Report, ids: list[NamedId]
    ) -> str | None:
        missing = []
        for token in moved:
            if amounts.was_moved(token, report, ids, self._calls.evidence(self._acting)):
                continue
            if not amounts.was_seen(token, report, self._calls.evidence(self._lookups)):
                missing.append(token.written)
        if not missing:
            return None
        return f"no successful call shows that {_listed(missing)} was charged or refunded"


def _is_in(phrase: list[str], word: str, in_clause: set[str]) -> bool:
    """Whether the word is the phrase, as in "signup", or a part whose rest is in the clause."""
    parts = set(map(stem, phrase))
    return stem("".join(phrase)) == word or (word in parts and parts <= in_clause)


def _how_it_ended(call: Call) -> str:
    ending = _ENDINGS[call.outcome]
    if call.outcome == "blocked" and call.approval:
        ending = "has not run, for lack of a person's approval"
    return f"the last call of {call.tool} {ending}"


def _listed(words: list[str]) -> str:
    return clip(" or ".join(list(dict.fromkeys(words))[:_MOST_LISTED]), _LONGEST_QUOTE)
