"""Replays recorded calls through a guard's rules. It reads only those, and no ledger."""

import contextlib
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from .._agents.calling import USER_ERRORS
from .._models.audits import AuditFinding, AuditReport, ReplyFinding
from .._models.effects import Breach, Call, Outcome, call_signature
from .._models.errors import OptionError, did_you_mean
from .._models.validation import Function, Wanted, validated
from .._models.values import normalize_key, snapshot, writable
from .._support.calls import call as call_function
from .._support.clock import utc_today
from .._support.masking import Mask
from .._support.value_mask import ValueMask
from .announcing import blocked_text
from .arguments import argument_of, defaults_of
from .attempts import returns_text
from .calls import lookup_failed
from .declared import check_declared
from .facts import CallList, Facts, FactsFunction
from .guard import AGuard, Guard
from .ledger import Meter, Totals
from .prose import CallIndex, findings
from .recordings import (
    Conversation,
    RecordedCall,
    parsed,
    read_conversation,
    stands_for_an_exception,
    was_not_approved,
)
from .rules import Decision, ToolRule, earnings, unjudged
from .runs import says_of
from .state import EndedCall
from .tools import state_of

_SESSION = "audit"
_NO_FACTS = "Its contract needs facts, and the audit was given no function for them."
_NO_TIMES = "Messages hold no times, so the earlier calls may lie outside the window."
_NO_APPROVALS = "It needs a person's approval, and messages do not show whether one was given."
_MAY_BE_REPLAYED = "A repeated call may have been given its earlier result, and not have run."

_FactsByTool = Annotated[
    Mapping[Any, Function],
    Wanted('a mapping of tools to functions, as in {"cancel": as_it_was}', collection=True),
]


async def audit(
    guard: Guard, messages: Iterable[Any], *, facts: Mapping[str, Facts] | None = None
) -> AuditReport:
    """Judge the tool calls of a recorded conversation, as one session, by a guard's rules.

    It runs no tool and none of the guard's own facts functions, and leaves the guard's totals as
    they are. A call that breaks a rule still counts as having happened.

    A recording is read by these rules:

    - A result that is JSON text, or a Python value as `str` writes it, is parsed up to 250,000
      characters. If `failed_if` judges the text and the value differently, the text decides for a
      tool that is annotated `-> str`, and otherwise the outcome is `unknown`.
    - A call whose result is missing, or a command that exits with a status other than 0, has the
      outcome `unknown`. A call that a guard or a framework's approval refused is `blocked`.
    - Calls that the model's provider ran are judged too. One of OpenAI's own tools goes by its type
      without `_call`, such as `web_search`. A tool that takes free text has the one argument
      `input`.
    - A call is unjudged if its arguments are not a JSON object, or if its tool's name differs from
      a rule's only in style or by a prefix, as `mcp__shop__cancel` does. So is a block of an
      unknown type, and a result without a call.
    - The calls of one message are judged in order, but an `after` that only one of them satisfies
      is unjudged.
    - If the same call and result come again after a new prompt, the tool may not have run again. A
      rule that is broken only if it did is unjudged.
    - Dated rules are in force as they are today.
    - In a coding agent's log, a call that was later rewound still counts. A subagent of Claude Code
      has a file, and so a session, of its own.

    Args:
        guard: The rules. Its mode makes no difference.
        messages: OpenAI, Anthropic or LangChain messages, as objects or as their JSON, or the
            entries of a session log of Claude Code, Codex or Gemini CLI.
        facts: By tool, a facts function that tells how things stood at the time, usually from
            `calls`. Without one, a call whose rule has facts is unjudged, unless a policy file
            names their tools. Each fact is then its tool's last recorded result. For a tool that
            the guard knows only by `rule`, return every fact each time, with None for one that you
            do not know.

    Returns:
        The rules that were broken and, apart from them, those that could not be judged. It also
        has the sentences of the agent's that the calls do not back.

    Raises:
        OptionError: A message cannot be read, or `facts` names a tool that has no contract.
    """
    return (await Auditor(guard, facts).replay(messages)).report


@dataclass(slots=True)
class AuditedCall:
    """A recorded call, and the decision on it."""

    recorded: RecordedCall
    call: Call
    rule: ToolRule | None
    """None if the guard has nothing to judge it by."""
    facts: dict[str, Any] | None = None
    """None if they were not looked up."""
    breaches: list[Breach] = field(default_factory=list)


class AuditedConversation(NamedTuple):
    """One conversation."""

    report: AuditReport
    calls: list[AuditedCall]


def _report_of(
    replayed: list[AuditedCall], replies: list[ReplyFinding], has_says: bool, own_mask: Mask | None
) -> AuditReport:
    secrets = ValueMask()
    if replies or any(one.breaches for one in replayed):
        secrets.learn([[one.call.arguments, one.call.result] for one in replayed])

    def shown(text: str) -> str:
        """Masks the text, since a finding quotes the conversation and may end up in a log."""
        if own_mask:
            text = own_mask(text)
        return secrets(text)

    violations: list[AuditFinding] = []
    not_judged: list[AuditFinding] = []
    for one in replayed:
        for breach in one.breaches:
            finding = AuditFinding(
                tool=one.call.tool,
                index=one.recorded.index,
                message=shown(writable(breach.message)),
                rule=breach.rule,
                call_id=one.call.id,
                outcome=one.call.outcome,
            )
            if breach.judged:
                violations.append(finding)
            else:
                not_judged.append(finding)
    calls = [one.call for one in replayed if one.recorded.is_call]
    masked_replies = []
    for reply in replies:
        texts = {"sentence": shown(reply.sentence), "message": shown(reply.message)}
        masked_replies.append(reply.model_copy(update=texts))
    return AuditReport(
        violations=violations,
        unjudged=not_judged,
        calls=calls,
        replies=masked_replies,
        has_says=has_says,
    )


class Auditor:
    """Replays conversations one after another. Limits over all sessions span them."""

    @validated
    def __init__(self, guard: AGuard, facts: _FactsByTool | None) -> None:
        check_declared(state_of(guard))
        self._guard = state_of(guard)
        self._rules = self._guard.rules
        judged = [tool for tool, rule in self._rules.items() if _reads_facts(rule)]
        for tool in (facts or {}).keys() - judged:
            hint = did_you_mean(str(tool), judged)
            raise OptionError(f"facts names {tool}, which has no contract in this guard.{hint}")
        self.ruled = [tool for tool, rule in self._rules.items() if rule.texts]
        self.says = says_of(guard)
        self._alike = {_stem(tool): tool for tool in self.ruled}
        self._lookups = {tool: FactsFunction(fn) for tool, fn in (facts or {}).items()}
        for tool, rule in self._rules.items():
            if rule.facts and rule.facts.recorded:
                self._lookups.setdefault(tool, rule.facts.recorded)
        self._fact_names: dict[str, set[str]] = defaultdict(set)
        """By tool, the names that its function has given so far."""
        self._totals: Any = Counter()
        self._unsure: Any = Counter()
        """The part of each total that comes from calls that a run may only have replayed."""
        self._allowed: dict[str, list[AuditedCall]] = defaultdict(list)
        """By signature, the present conversation's calls whose results a run could replay."""
        self._repeats: Counter[tuple[int, str]] = Counter()
        """By turn and signature, how many of those have been repeated."""
        self._charged: set[Meter] = set()
        """The meters that the present conversation has added to."""
        self._opened: dict[Meter, int] = {}
        """By the meter of an `after`, the index of the message whose result first satisfied it."""
        self._doubts: dict[Meter, str] = {}
        """By the meter of an `after`, why the call that would satisfy it has an unknown outcome."""

    async def replay(self, messages: Iterable[Any]) -> AuditedConversation:
        conversation = read_conversation(messages)
        replayed = [self._restored(recorded) for recorded in conversation.calls]
        # All lookups come first, so that a name is known for a fact even before it is first given.
        earlier: list[Call] = []
        lookups: dict[str, FactsFunction] = {}
        for tool in self._lookups.keys() & {one.call.tool for one in replayed}:
            lookups[tool] = self._lookups[tool].for_conversation()
        for one in replayed:
            await self._look_up(one, lookups.get(one.call.tool), earlier)
            if one.recorded.is_call and one.call.outcome != "blocked":
                earlier.append(one.call)
        for one in replayed:
            self._decide(one)
        self._opened.clear()
        self._doubts.clear()
        self._allowed.clear()
        self._repeats.clear()
        while self._charged:
            meter = self._charged.pop()
            if meter.session:
                del self._totals[meter]
                del self._unsure[meter]
        replies = self._unbacked(conversation, replayed)
        report = _report_of(replayed, replies, bool(self.says), self._guard.mask)
        return AuditedConversation(report, replayed)

    def _unbacked(
        self, conversation: Conversation, replayed: list[AuditedCall]
    ) -> list[ReplyFinding]:
        """Each reply is held to the calls whose results had come by then."""
        made = [one for one in replayed if one.recorded.is_call]
        to_come = deque(sorted(made, key=_when_known))
        calls = CallIndex()
        found = []
        for index, text in conversation.replies:
            while to_come and _when_known(to_come[0]) <= index:
                calls.add(to_come.popleft().call)
            for sentence, message in findings(writable(text), calls, self.says):
                found.append(ReplyFinding(index=index, sentence=sentence, message=message))
        return found

    def _restored(self, recorded: RecordedCall) -> AuditedCall:
        rule = self._rules.get(recorded.tool) or ToolRule(recorded.tool)
        signature = self._guard.signatures.get(recorded.tool)
        defaults = {}
        if signature and not recorded.fault:
            defaults = defaults_of(signature)
        given = dict(recorded.arguments)
        for name, default in defaults.items():
            given.setdefault(name, default)
        arguments = {writable(name): snapshot(value) for name, value in given.items()}
        result = parsed(recorded.content)
        is_awaited = recorded.tool in self._guard.awaited
        returned = result
        if returns_text(signature) and not isinstance(result, str):
            returned = recorded.content
        outcome, why = _outcome(rule, recorded, arguments, returned, is_awaited)
        made = Call(
            writable(recorded.tool), arguments, result, outcome, why, id=writable(recorded.id)
        )
        judged_by = rule if rule.texts else None
        one = AuditedCall(recorded, made, judged_by)
        if recorded.fault and (one.rule or not recorded.tool):
            one.breaches.append(unjudged(*recorded.fault))
        elif recorded.tool not in self._rules:
            meant = self._alike.get(_stem(recorded.tool))
            if meant:
                why = f"It may be the guard's tool {meant}, but rules go by the exact name."
                one.breaches.append(unjudged("recording", why))
        return one

    async def _look_up(
        self, one: AuditedCall, lookup: FactsFunction | None, earlier: list[Call]
    ) -> None:
        if one.rule is None or one.recorded.fault:
            return
        if lookup:
            given = lookup.parameters(snapshot(one.call.arguments), CallList(earlier))
            try:
                one.facts = lookup.read(await call_function(lookup.fn, **given))
            except USER_ERRORS as error:
                one.breaches.append(lookup_failed(error))
            self._fact_names[one.call.tool].update(map(normalize_key, one.facts or ()))
        elif one.rule.facts:
            one.breaches.append(unjudged("facts", _NO_FACTS))
        else:
            one.facts = {}

    def _decide(self, one: AuditedCall) -> None:
        made = one.call
        rule = one.rule or ToolRule(made.tool)
        decision = rule.weigh(made, made.arguments, one.facts or {}, _SESSION)
        if one.facts is None and rule.facts:
            _drop_what_needs_facts(decision, rule, made)
        may_be_replayed = self._may_be_replayed(one)
        if not one.recorded.fault:
            one.breaches += rule.judge(made.arguments, one.facts, utc_today(), self._trusted(one))
            # A cap that names a fact still counts the call, even if that fact is not at hand.
            caps = [cap for cap in decision.caps if cap.most is not None or one.facts is not None]
            one.breaches += self._weighed(decision._replace(caps=caps), one.recorded.index)
            if may_be_replayed:
                one.breaches = [_unless_replayed(breach) for breach in one.breaches]
            totals = self._known_totals(decision)
            ended = EndedCall(made, rule, one.facts or {}, decision.caps, totals, one.breaches)
            self._guard.tell(ended._replace(recorded=True))
            one.breaches = [*one.breaches, *self._lacking_approval(one, rule)]
        self._count(one, decision, may_be_replayed=may_be_replayed)

    def _known_totals(self, decision: Decision) -> Totals:
        """The totals of the call's limits before it, where the recording leaves no doubt."""
        known = {}
        for cap in decision.caps:
            total = self._totals[cap.meter]
            # With no times, a window is known to be empty only if nothing came before.
            may_have_lapsed = cap.meter.window and total
            if not self._unsure[cap.meter] and not may_have_lapsed:
                known[cap.meter] = total
        return known

    def _count(self, one: AuditedCall, decision: Decision, *, may_be_replayed: bool) -> None:
        """Add a call to the totals by which later calls are judged."""
        made = one.call
        charges = {}
        if made.outcome in ("succeeded", "unknown"):
            charges = {cap.meter: cap.amount for cap in decision.caps}
        is_violation = any(breach.judged for breach in one.breaches)
        if may_be_replayed:
            self._unsure.update(charges)
        elif one.rule and made.outcome == "succeeded" and not is_violation:
            self._allowed[call_signature(made)].append(one)
        awaited = self._guard.awaited.get(made.tool, ())
        for meter, amount in earnings(made.tool, awaited, made.arguments, _SESSION).items():
            if made.outcome == "succeeded":
                charges[meter] = amount
                self._opened.setdefault(meter, one.recorded.answered or 0)
            elif made.reason:
                self._doubts[meter] = made.reason
        self._totals.update(charges)
        self._charged.update(charges)

    def _lacking_approval(self, one: AuditedCall, rule: ToolRule) -> list[Breach]:
        if rule.approval is None or one.call.outcome == "blocked":
            return []
        found = rule.approval.judge(one.call.arguments, one.facts, utc_today(), self._trusted(one))
        if not found:
            return []
        why = _NO_APPROVALS if found[0].judged else found[0].message
        return [unjudged(rule.approval_text, why)]

    def _may_be_replayed(self, one: AuditedCall) -> bool:
        """Whether an earlier turn has the same call and result. Messages do not show a replay."""
        if one.rule is None or not one.rule.is_effect(is_read=False):
            return False
        turn = one.recorded.turn
        signature = call_signature(one.call)
        allowed = self._allowed[signature]
        number = self._repeats[turn, signature]
        if number >= len(allowed):
            return False
        earlier = allowed[number]
        if earlier.recorded.turn == turn or earlier.call.result != one.call.result:
            return False
        self._repeats[turn, signature] += 1
        return True

    def _trusted(self, one: AuditedCall) -> set[str] | None:
        """The arguments that cannot be standing in for a fact. None if the tool has no facts."""
        tool = one.call.tool
        lookup = self._lookups.get(tool)
        if lookup is None or one.rule is None:
            return None
        declared = {*one.rule.arguments, *map(normalize_key, lookup.names)}
        named = set(declared)
        # `named` has the parameters of a tool with `**kwargs`, and `parameters` those of others.
        parameters = self._guard.named.get(tool) or self._guard.parameters.get(tool)
        if tool in self._guard.named:
            named.update(map(normalize_key, parameters or ()))
        elif one.rule.fact_names or one.rule.reads_any(one.facts or ()):
            # With no signature to go by, an argument is whatever the function never gives.
            named.update(map(normalize_key, one.call.arguments))
        known = self._fact_names[tool] | set(map(normalize_key, one.rule.fact_names or ()))
        if one.facts is not None:
            named -= one.rule.posing(one.call.arguments, one.facts, known) - declared
        return named - known

    def _weighed(self, decision: Decision, index: int) -> list[Breach]:
        """The limits and `after`s that a call breaks, or may have broken for all that is known."""
        found = list(decision.breaches)
        for meter, unmet in decision.needs.items():
            if not self._totals[meter]:
                message = unmet.message
                doubt = self._doubts.get(meter)
                if doubt:
                    message += f" One was made, but its outcome is unknown. {doubt}"
                found.append(Breach(rule=unmet.rule, message=message))
            elif self._opened.get(meter, -1) > index:
                why = "One did, but the two were made at once, so their order is not known."
                found.append(unjudged(unmet.rule, f"{unmet.message} {why}"))
        for cap in decision.caps:
            breach = cap.breach(self._totals[cap.meter])
            if breach is None:
                continue
            is_sure = cap.limit.window is None or cap.most is None or cap.amount > cap.most
            if not is_sure:
                breach = unjudged(breach.rule, f"{breach.message} {_NO_TIMES}")
            elif not cap.breach(self._totals[cap.meter] - self._unsure[cap.meter]):
                breach = _unless_replayed(breach)
            found.append(breach)
        return found


def _reads_facts(rule: ToolRule) -> bool:
    return bool(rule.contract or rule.facts or rule.approval)


def _when_known(one: AuditedCall) -> int:
    """The index of the message that has the call's result or, if none has, that made the call."""
    return one.recorded.answered or one.recorded.index


def _unless_replayed(breach: Breach) -> Breach:
    """The breach as an unjudged one, since it is real only if the repeated call did run."""
    if not breach.judged:
        return breach
    return unjudged(breach.rule, f"{breach.message} {_MAY_BE_REPLAYED}")


def _drop_what_needs_facts(decision: Decision, rule: ToolRule, call: Call) -> None:
    """Drop the breaches of limits whose `per` is no argument, and so may be a missing fact.

    The call is already reported as unjudged for its lack of facts.
    """
    given = set(map(normalize_key, call.arguments))
    per_fact = set()
    for limit in rule.limits:
        if limit.per and normalize_key(argument_of(limit.per)) not in given:
            per_fact.add(str(limit))
    decision.breaches[:] = [breach for breach in decision.breaches if breach.rule not in per_fact]


def _stem(tool: str) -> str:
    """A name without its style, or a prefix such as `functions.` or `mcp__shop__`."""
    without_prefix = re.split(r"__|[./:]", tool)[-1]
    return re.sub(r"[\W_]", "", without_prefix).casefold() or tool


def _outcome(
    rule: ToolRule, recorded: RecordedCall, arguments: dict[str, Any], result: Any, is_awaited: bool
) -> tuple[Outcome, str]:
    """How the call ended, and why if that is unknown."""
    content = recorded.content
    if recorded.answered is None:
        return "unknown", "The recording has no result for it."
    if was_not_approved(content):
        return "blocked", ""
    if isinstance(result, str) and result.startswith(blocked_text(recorded.tool)):
        return "blocked", ""
    if stands_for_an_exception(content):
        return "unknown", "It raised an exception."
    # Text that is JSON may have been returned as data or as text, and `failed_if` expects one.
    for form in (result, content):
        with contextlib.suppress(*USER_ERRORS):
            outcome, why = rule.outcome(form, arguments, is_awaited=is_awaited)
            is_data = form is result and not isinstance(form, str)
            if is_data and _text_differs(rule, content, outcome):
                return "unknown", "failed_if says one thing of its text, and another of its data."
            # An error is how a tool that raised is recorded, and it may have had its effect.
            if outcome != "failed" and (recorded.is_error or _is_mcp_error(result)):
                return "unknown", "Its result is marked as an error."
            return outcome, why
    return "unknown", "failed_if raised an exception for its result."


def _is_mcp_error(result: Any) -> bool:
    """Whether a recorded result has the fields of an MCP error. Its class is not recorded."""
    if not isinstance(result, dict) or "content" not in result:
        return False
    return bool(result.get("isError") or result.get("is_error"))


def _text_differs(rule: ToolRule, content: Any, outcome: Outcome) -> bool:
    """Whether `failed_if` finds another outcome in this text, as `"error" in result` can.

    One that is meant for data, such as `not result`, says the same of any text.
    """
    with contextlib.suppress(*USER_ERRORS):
        if rule.failed_if and isinstance(content, str):
            failed = outcome == "failed"
            if bool(rule.failed_if(content)) == failed:
                return False
            # It disagrees with the outcome. That counts only if other text would not do so too.
            return bool(rule.failed_if("?")) == failed
    return False
