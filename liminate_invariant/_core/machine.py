"""The one loop: every transition of a run is made here.

Theory of operation
-------------------
The machine does no I/O and reads no clock. A *driver* (`_runtime/driver.py`, or the Temporal
workflow) gives it one *observation* at a time, and gets back *commands* to perform and *events* to
publish. Each command leads to one further observation. All that the machine knows is in `State`, so
a run can be stored after any cycle, and the same observations always give the same result.

    new
     | Proceed
     v
    baseline --- it cannot be measured ---> done
     | Measured, or nothing is owed
     v
    asking <------------------------------+------------------+
     | Answered                           | Proceed          | Consulted
     v                                    |                  |
    probing ---- no sample is owed ---> reporting -------> consulting
     ^   | Measured, Checked              |        Proceed
     +---+                                | nothing left to mend, or no cycles or tokens left
                                          v
                                         done <--- AgentFailed, DeadlinePassed

    phase       commands under way                       the work is in
    baseline    Measure, one probe at a time             baseline
    asking      Ask, or Recall for a new judge;          cycle.open_cycle, spending
                Measure for independent probes
    probing     Measure, until no claim needs a sample;  sampling, ordering,
                then RunCheck, one check at a time       review, checks
    reporting   ReportCycle                              cycle.close_cycle, progress, feedback
    consulting  Consult, if the run has a proposer       feedback.consultation
    done        none                                     outcomes.build_result

Every claim is judged again in every cycle, on that cycle's answer and samples, so a pass never
outlives what it rested on. `ClaimProgress` carries what one cycle cannot show: that the claim
failed before, was flaky, or keeps failing on the same values.

A cycle that lacks only a person's approval fails like any other, so the agent may take its edits
back. If it keeps them, or has no cycle left, the run ends as pending. It does so at once if a
call waits for approval, as `waiting.py` describes.

`News`, such as a guarded call, may come in any phase, and leads to no command. `Resumed` takes the
place of the first `Proceed`. It goes back to probing if the ground was pending or unknown, has the
last answer recalled if the judge is new, and otherwise goes on.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

from .._contract import Rules, with_handlers
from .._models import events
from .._models.approvals import Approval
from .._models.base import Live
from .._models.checkpoints import LazyText
from .._models.events import Event
from .._models.evidence import Findings
from .._models.exchange import NO_USAGE
from .._models.reports import CheckpointParts, CycleReport, ErrorInfo
from .._models.result import InvariantResult
from .._models.values import copy_json, sharing
from .._models.verdicts import Cause, ClaimState
from .baseline import baseline_order, context_for, keep_probe_state, owes_baseline, take_baseline
from .calls import expecting_later_calls, take_calls, take_guard_news
from .checks import due_check
from .cycle import (
    EvidenceCollector,
    abandon_cycle,
    close_cycle,
    drop_stale_samples,
    open_cycle,
    reopen_cycle,
    task_for,
)
from .emitting import EventBuffer
from .feedback import consultation, note_changed_judge, note_masked_answer, note_oversized_answer
from .messages import (
    AgentFailed,
    AgentReply,
    Answered,
    Ask,
    Called,
    Checked,
    Command,
    Consulted,
    DeadlinePassed,
    GuardNews,
    JudgeChanged,
    Judged,
    Measure,
    Measured,
    News,
    Observation,
    Proceed,
    Recall,
    ReportCycle,
    Resumed,
    RunCheck,
    SnapshotTaken,
)
from .ordering import Schedule
from .outcomes import build_result
from .plan import plan_for
from .progress import TOLD
from .review import JUDGE_CHANGED, take_approval
from .sampling import ClaimEvaluator
from .spending import exhausted, note_uncounted, spend, uncounted_error
from .state import NOT_JUDGED, State
from .stored import Reports, dump, dump_later
from .waiting import end_wait, is_unanswered, is_waiting, note_pause

_Transition = Callable[["Machine", Any], list[Command]]


class Machine:
    """Takes observations, changes `state`, and gives commands and events.

    A machine made from a stored state goes on as the one that stored it would have. Once `result`
    is set, commands that are still under way must be abandoned. It builds events only if someone is
    `listening`. Unless it is `reporting`, it gives no `ReportCycle`, and goes straight on from a
    cycle.
    """

    def __init__(
        self,
        rules: Rules,
        state: State,
        *,
        listening: bool = True,
        reporting: bool = True,
        collector: EvidenceCollector | None = None,
    ) -> None:
        self.state = state
        self.result: InvariantResult | None = None
        self._rules = rules
        self._plan = plan_for(with_handlers(rules, state.handlers))
        self._evaluator: ClaimEvaluator
        """The evaluator of the cycle under way."""
        self._schedule: Schedule | None = None
        """It is made when it is first needed, for each evaluator and each phase."""
        self._baseline_queue: deque[str] | None = None
        if state.cycle.number:
            self._evaluate_afresh()
        self._events = EventBuffer(state, listening=listening)
        self._emit = self._events.emit
        self._reporting = reporting
        self._collector = collector
        self._reports: Reports | None = None
        """The history, for the snapshots of later cycles, once this machine has closed one."""
        self._reopened = False
        """Whether this cycle's answer is from before the run was resumed."""
        self._recalling = False
        """Whether the answer that is awaited is an earlier one, which costs nothing."""
        self._undecided: set[str] = set()
        """The requests for approval that were still undecided when the run was resumed."""

    def step(
        self, observation: Observation, duration: float | None = None
    ) -> tuple[list[Command], list[Event]]:
        """Take one observation, and give the commands and events that follow from it.

        `duration` is the number of seconds for which the run has been driven so far.
        """
        if duration is not None:
            self.state.duration = duration
        transition = self._TRANSITIONS.get((self.state.phase, type(observation)))
        if transition is None:
            raise RuntimeError(f"{type(observation).__name__} cannot follow {self.state.phase!r}")
        return transition(self, observation), self._events.take()

    def hear(self, news: News) -> None:
        state = self.state
        match news:
            case Called():
                take_calls(self._plan.rules, state, news)
                if state.phase == "probing" and news.slot_name == "guard":
                    self._evaluate_afresh()
            case GuardNews():
                take_guard_news(state, news)
                self._undecided.update(news.undecided)
            case JudgeChanged():
                note_changed_judge(state.cycle, news)
            case SnapshotTaken(snapshot):
                state.files = replace(state.files, snapshot=snapshot)

    def so_far(self, duration: float | None = None) -> InvariantResult | None:
        """The run as an unfinished result, from which it can be resumed. It changes nothing.

        None where the last such result is still the best one to go on from.
        """
        state = self.state.copy()
        if state.phase == "new":
            state.phase = "baseline"
        elif state.phase == "probing" and not self._reopened:
            # The cycle will be made again, but what its agent has spent stays spent.
            state.phase = "asking"
        elif state.phase in ("probing", "done"):
            return None
        state.error = None
        if duration is not None:
            state.duration = duration
        # The text is made at once, since the open cycle goes on gaining samples.
        stored = LazyText(dump(state))
        return build_result(self._rules, self._plan, state, Cause.UNFINISHED, stored)

    def _start(self, _: Proceed) -> list[Command]:
        self._events.run_started(resumed=False)
        return self._measure_baseline()

    def _take_baseline(self, measured: Measured) -> list[Command]:
        return self._measure_baseline(take_baseline(self._rules, self.state, measured))

    def _measure_baseline(self, fault: str | None = None) -> list[Command]:
        state = self.state
        state.phase = "baseline"
        if fault is None:
            name = self._next_baseline()
            if name is None:
                return self._begin_cycle()
            if state.budget_remaining != 0:
                return [self._measure(name, None)]
        cause = Cause.PROBE_ERROR if fault else Cause.OUT_OF_SAMPLES
        message = f"The baseline could not be measured. {fault or 'acquisition_budget ran out.'}"
        return self._finish(cause, ErrorInfo(type="BaselineError", message=message))

    def _next_baseline(self) -> str | None:
        if not self.state.sampling.probes:
            return None
        if self._baseline_queue is None:
            self._baseline_queue = deque(baseline_order(self.state))
        queue = self._baseline_queue
        while queue and not owes_baseline(self.state, queue[0]):
            queue.popleft()
        return queue[0] if queue else None

    def _resume(self, _: Resumed) -> list[Command]:
        state = self.state
        self._events.run_started(resumed=True)
        if state.ended and is_waiting(state) and len(state.history) >= state.judged_from:
            return self._after_waiting()
        self._reopened = reopen_cycle(state)
        state.ended = False
        state.error = None
        if state.phase == "baseline":
            return self._measure_baseline()
        if self._reopened:
            self._evaluate_afresh()
            note_masked_answer(state)
            self._emit(events.CycleStarted, feedback=[])
            return self._keep_probing()
        # An agent that was cut off may have changed the world, so its cycle is always made again.
        if state.phase == "asking":
            return self._begin_cycle()
        if len(state.history) < state.judged_from:
            return self._recall()
        return self._go_on(Proceed())

    def _after_waiting(self) -> list[Command]:
        state = self.state
        state.ended = False
        state.error = None
        if is_unanswered(state, self._undecided):
            return self._finish(None)
        # The cycle that ended in a wait was not the agent's failure, so it is not counted.
        state.policy = {**state.policy, "max_cycles": state.policy["max_cycles"] + 1}
        resuming = end_wait(state)
        stop = exhausted(state)
        if stop:
            return self._finish(stop, uncounted_error(state, stop))
        return self._begin_cycle(resuming)

    def _open(self) -> None:
        self._reopened = False
        open_cycle(self.state)
        last = self._evaluator if self.state.history else None
        self._evaluate_afresh(last)

    def _evaluate_afresh(self, last: ClaimEvaluator | None = None) -> None:
        self._evaluator = ClaimEvaluator(self._plan, self.state, last)
        self._schedule = None

    def _begin_cycle(self, resuming: Approval | None = None) -> list[Command]:
        review = self.state.cycle.review
        if review:
            self.state.told_of = review.token
        self._open()
        task = task_for(self._plan, self.state)
        if resuming:
            task = task.model_copy(update={"resuming": resuming})
        self._emit(events.CycleStarted, feedback=task.failures)
        return [Ask(task), *self._measurements()]

    def _recall(self) -> list[Command]:
        """A cycle in which the new judge gets the last answer, and samples the ground afresh."""
        last = self.state.cycle
        self._open()
        self._recalling = True
        # What the agent did stands, such as a blocked call. What the old judge made of it does not.
        done = []
        for failure in last.findings.failures:
            if failure["kind"] == "effect" and failure["status"] != JUDGE_CHANGED:
                done.append(failure)
        self.state.cycle.findings = Findings(failures=done)
        members = {}
        for name, member in last.members.items():
            members[name] = member.model_copy(update={"usage": NO_USAGE})
        response = AgentReply(
            last.answer,
            problem=last.problem,
            members=members,
            declined=last.declined,
            last_words=last.last_words,
        )
        self._emit(events.CycleStarted, feedback=[])
        number = self.state.cycle.number
        judged = Judged(number, last.answer, last.validated, last.output, last.omissions)
        return [Recall(response, judged)]

    def _take_answer(self, answered: Answered) -> list[Command]:
        state, cycle = self.state, self.state.cycle
        response = answered.response
        validated = answered.validated
        cycle.problem = response.problem
        cycle.declined = response.declined
        cycle.answer = response.claims
        if cycle.problem or cycle.declined:
            cycle.answer = {}
        if validated and state.checking.output_claim:
            cycle.checked[state.checking.output_claim] = validated.result
            cycle.validated = validated.values
            cycle.output = validated.output
            cycle.omissions = validated.omissions
        note_oversized_answer(cycle)
        cycle.last_words = response.last_words
        if response.paused:
            note_pause(state, response.paused)
        spend(state, response.usage, response.members)
        if self._recalling:
            note_masked_answer(state)
        else:
            note_uncounted(state, response.usage, response.members)
        self._recalling = False
        if response.memory is not None:
            # Each cycle's checkpoint holds the whole memory, which mostly repeats the one before.
            state.agent = replace(state.agent, memory=sharing(response.memory, state.agent.memory))
        state.phase = "probing"
        self._evaluator.read_answer(cycle)
        self._schedule = None
        self._events.agent_answered()
        return self._keep_probing()

    def _take_failure(self, failed: AgentFailed) -> list[Command]:
        usage = sum((member.usage for member in failed.members.values()), NO_USAGE)
        spend(self.state, usage, failed.members)
        return self._cut_off(Cause.AGENT_ERROR, failed.error)

    def _take_sample(self, measured: Measured) -> list[Command]:
        cycle, probe = self.state.cycle, measured.probe
        if probe not in cycle.in_flight:
            raise RuntimeError(f"{probe} was not being measured")
        cycle.in_flight.remove(probe)
        if measured.state is not None:
            keep_probe_state(self.state, measured)
        sample = self._evaluator.add(probe, measured.sample)
        cycle.samples[probe].append(sample)
        if self._schedule:
            self._schedule.note_sample(probe)
        self._emit(events.ProbeSampled, probe=probe, call=len(cycle.samples[probe]), sample=sample)
        return self._keep_probing()

    def _take_check(self, checked: Checked) -> list[Command]:
        self.state.cycle.checked[checked.name] = checked.result
        return self._keep_probing()

    def _keep_probing(self) -> list[Command]:
        state, cycle = self.state, self.state.cycle
        commands = self._measurements()
        if state.phase == "asking" or cycle.in_flight:
            return commands
        if (cycle.stale or cycle.stale_checks) and drop_stale_samples(state, self._evaluator):
            self._evaluate_afresh()
            return self._keep_probing()
        if state.approval and take_approval(self._plan, state, self._evaluator):
            self._evaluate_afresh()
            return self._keep_probing()
        if state.checking.checks:
            name = due_check(self._plan, state, self._evaluator.standings())
            if name is not None:
                judged = Judged(cycle.number, cycle.answer, cycle.validated, cycle.output)
                calls = state.listed_calls if state.is_turn else None
                return [RunCheck(name, judged, calls)]
        report = self._close(out_of_time=False)
        if self._reporting:
            return [ReportCycle(report)]
        return self._go_on(Proceed())

    def _measurements(self) -> list[Command]:
        state, cycle = self.state, self.state.cycle
        commands: list[Command] = []
        if not state.sampling.probes:
            return commands
        if self._schedule is None:
            self._schedule = Schedule(self._plan, state, self._evaluator)
        for name in self._schedule.begin(state.budget_remaining):
            cycle.in_flight.append(name)
            answer = None
            if state.sampling.probes[name].takes_answer:
                judged = cycle.answer if cycle.validated is None else cycle.validated
                answer = copy_json(judged)
            commands.append(self._measure(name, answer))
        return commands

    def _measure(self, name: str, answer: dict[str, Any] | None) -> Measure:
        state = self.state
        state.sampling = replace(state.sampling, calls=state.sampling.calls + 1)
        context = context_for(self._plan.rules, state, name)
        return Measure(name, answer, context, outdated=name in state.sampling.outdated)

    def _close(self, *, out_of_time: bool) -> CycleReport:
        state = self.state
        found = close_cycle(
            self._plan, state, self._evaluator, self._collector, out_of_time=out_of_time
        )
        state.values = self._evaluator.values()
        state.phase = "reporting"
        kept = state
        guarded = state.guard or state.effects
        if guarded and not out_of_time and self._is_mendable() and not exhausted(state):
            kept = expecting_later_calls(state)
        earlier = self._reports or state.history
        snapshot = CheckpointParts(self._rules.contract.text, dump_later(kept), earlier)
        found["snapshot"] = Live(snapshot)
        report = CycleReport.model_validate(found)
        state.history = [*state.history, report]
        self._reports = Reports(earlier, report)
        self._events.cycle_closed(self._plan.rules, report)
        return report

    def _go_on(self, _: Proceed) -> list[Command]:
        state = self.state
        stop = exhausted(state)
        if not self._is_mendable():
            return self._finish(stop)
        if stop is not None:
            return self._finish(stop, uncounted_error(state, stop))
        if state.narratia.has_proposer:
            question = consultation(self._plan, state)
            if question:
                state.phase = "consulting"
                return [question]
        return self._begin_cycle()

    def _take_decisions(self, consulted: Consulted) -> list[Command]:
        state = self.state
        for decision in consulted.decisions:
            dated = decision.model_copy(update={"cycle": state.cycle.number})
            state.narratia = replace(state.narratia, decisions=(*state.narratia.decisions, dated))
            if dated.admitted:
                state.progress = [*state.progress, NOT_JUDGED]
                self._emit(events.ProposalAdmitted, decision=dated)
            else:
                self._emit(events.ProposalRejected, decision=dated)
        self._plan = plan_for(with_handlers(self._rules, state.handlers))
        return self._begin_cycle()

    def _is_mendable(self) -> bool:
        """Whether the last cycle left something for the agent to put right."""
        state, cycle = self.state, self.state.cycle
        if is_waiting(state):
            return False
        if cycle.review and not cycle.review.approved and cycle.review.token == state.told_of:
            return False  # The agent has kept the edits, so it is a person's turn.
        for progress in state.all_progress:
            if progress.state in TOLD and progress.cause is None:
                return True
        unread = state.checking.checks and cycle.problem
        return bool(cycle.findings.failures or unread) and not cycle.declined

    def _run_out_of_time(self, _: DeadlinePassed) -> list[Command]:
        state = self.state
        message = f"The run's timeout of {state.policy['timeout']:g} s passed."
        error = ErrorInfo.of(TimeoutError(message))
        if state.cut_off:
            return self._cut_off(Cause.DEADLINE, error)
        if state.phase == "probing":
            # The agent has answered, so older verdicts no longer hold: judge what there is.
            self._close(out_of_time=True)
        elif not self._is_mendable() or exhausted(state):
            return self._finish(exhausted(state))
        return self._finish(exhausted(state) or Cause.DEADLINE, error)

    def _cut_off(self, stop: Cause, error: ErrorInfo) -> list[Command]:
        if self.state.history:
            abandon_cycle(self.state, self._evaluator)
        return self._finish(stop, error)

    def _finish(self, stop: Cause | None, error: ErrorInfo | None = None) -> list[Command]:
        state = self.state
        state.error = error
        state.ended = True
        stored = dump_later(state)
        if self._collector:
            pending = any(progress.state is ClaimState.PENDING for progress in state.progress)
            if state.phase == "asking" or not pending:
                state.cycle.findings += self._collector.of_ending(state)
        self.result = build_result(self._rules, self._plan, state, stop, stored)
        state.phase = "done"
        self._emit(events.RunFinished, result=self.result)
        return []

    _TRANSITIONS: ClassVar[dict[tuple[str, type], _Transition]] = {
        ("new", Proceed): _start,
        ("baseline", Measured): _take_baseline,
        ("asking", Answered): _take_answer,
        ("asking", AgentFailed): _take_failure,
        ("asking", Measured): _take_sample,
        ("probing", Measured): _take_sample,
        ("probing", Checked): _take_check,
        ("reporting", Proceed): _go_on,
        ("consulting", Consulted): _take_decisions,
        ("baseline", Resumed): _resume,
        ("asking", Resumed): _resume,
        ("reporting", Resumed): _resume,
        ("consulting", Resumed): _resume,
        ("baseline", DeadlinePassed): _run_out_of_time,
        ("asking", DeadlinePassed): _run_out_of_time,
        ("probing", DeadlinePassed): _run_out_of_time,
        ("reporting", DeadlinePassed): _run_out_of_time,
        ("consulting", DeadlinePassed): _run_out_of_time,
    }
