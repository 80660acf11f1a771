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
    asking      Ask; Measure for independent probes      cycle.open_cycle
    probing     Measure, until no claim needs a sample;  sampling, ordering,
                then RunCheck, one check at a time       checks
    reporting   Report. A checkpoint is made here.       cycle.close_cycle, stalls, feedback
    consulting  Consult, if the run has a proposer       feedback.consultation
    done        none                                     outcomes.build_result

Every claim is judged again in every cycle, on that cycle's answer and samples, so a pass never
outlives what it rested on. `ClaimProgress` carries what one cycle cannot show: that the claim
failed before, was flaky, or keeps failing on the same values.

`Effects`, `Called` and `JudgeChanged` may come in any phase, and lead to no command. `Resumed`
takes the place of the first `Proceed`: it goes back to probing if the ground was pending or
unknown, and otherwise goes on.
"""

from collections.abc import Callable
from dataclasses import replace

from .._contract import Rules, with_handlers
from .._models import events
from .._models.events import Event
from .._models.exchange import NO_USAGE, AgentResponse
from .._models.proposals import Decision
from .._models.reports import CycleReport, ErrorInfo
from .._models.result import InvariantResult
from .._models.values import copy_json
from .._models.verdicts import Cause, ClaimState
from .baseline import baseline_owed, context_for, take_baseline
from .calls import take_calls
from .checks import due_check
from .cycle import (
    TOLD,
    EvidenceCollector,
    abandon_cycle,
    close_cycle,
    drop_stale_samples,
    lift_escalations,
    open_cycle,
    reopen_cycle,
)
from .feedback import consultation, note_changed_judge
from .messages import (
    AgentFailed,
    Answered,
    Ask,
    Called,
    Checked,
    Command,
    Consulted,
    DeadlinePassed,
    Effects,
    EventBuffer,
    JudgeChanged,
    Measure,
    Measured,
    Observation,
    Proceed,
    Report,
    Resumed,
    RunCheck,
    Validated,
)
from .outcomes import build_result
from .sampling import ClaimEvaluator, plan_for
from .state import ClaimProgress, State


class Machine:
    """Takes observations, changes `state`, and gives commands and events.

    A machine made from a stored state goes on as the one that stored it would have. Once `result`
    is set, commands that are still under way must be abandoned. `freeze` copies the state for a
    checkpoint, and gives a function that writes the copy out.
    """

    def __init__(
        self,
        rules: Rules,
        state: State,
        freeze: Callable[[State], Callable[[], str]],
        *,
        listening: bool = True,
        collector: EvidenceCollector | None = None,
    ) -> None:
        self.state = state
        self.result: InvariantResult | None = None
        self._rules = rules
        self._plan = plan_for(with_handlers(rules, state.handlers))
        self._evaluator = ClaimEvaluator(self._plan, state)
        self._events = EventBuffer(state, listening=listening)
        self._emit = self._events.emit
        self._collector = collector
        self._freeze = freeze
        self._reopened = False
        """Whether this cycle's answer is from before the run was resumed."""
        self._reports: list[CycleReport] = []
        """The history for checkpoints: one list for all, of copies that do not refer back to it."""

    def step(self, observation: Observation) -> tuple[list[Command], list[Event]]:
        commands = self._dispatch(observation)
        return commands, self._events.take()

    def so_far(self) -> InvariantResult | None:
        """The run as an unfinished result, from which it can be resumed. It changes nothing.

        None where the last such result is still the best one to go on from.
        """
        state = self.state
        if state.phase == "new":
            progress = [ClaimProgress() for _ in self._plan.rules.claims]
            state = replace(state, phase="baseline", progress=progress)
        elif state.phase == "probing" and not self._reopened:
            # The cycle will be made again, but what its agent has spent stays spent.
            state = replace(state, phase="asking")
        elif state.phase in ("probing", "done"):
            return None
        state = replace(state, error=None)
        return build_result(self._rules, self._plan, state, Cause.UNFINISHED, self._freeze(state)())

    def _dispatch(self, observation: Observation) -> list[Command]:  # noqa: C901 - a table
        match self.state.phase, observation:
            case _, Effects(ledger, findings):
                self.state.ledger = ledger
                self.state.cycle.findings.absorb(findings)
                return []
            case phase, Called():
                take_calls(self._plan.rules, self.state, observation)
                if phase == "probing":
                    self._evaluator = ClaimEvaluator(self._plan, self.state)
                return []
            case _, JudgeChanged(paths, of_probes):
                note_changed_judge(self.state.cycle, paths, of_probes=of_probes)
                return []
            case "new", Proceed():
                return self._start()
            case "baseline", Measured():
                return self._measure_baseline(take_baseline(self._rules, self.state, observation))
            case (("baseline" | "asking" | "reporting" | "consulting"), Resumed(renewed)):
                return self._resume(renewed=renewed)
            case "asking", Answered(response, validated):
                return self._take_answer(response, validated)
            case "asking", AgentFailed(error, members):
                self.state.spend(sum((m.usage for m in members.values()), NO_USAGE), members)
                return self._cut_off(Cause.AGENT_ERROR, error)
            case (("asking" | "probing"), Measured()):
                return self._take_sample(observation)
            case "probing", Checked(name, result):
                self.state.cycle.checked[name] = result
                return self._keep_probing()
            case "reporting", Proceed():
                return self._go_on()
            case "consulting", Consulted(decisions):
                return self._take_decisions(decisions)
            case phase, DeadlinePassed() if phase not in ("new", "done"):
                return self._run_out_of_time()
        raise RuntimeError(f"{type(observation).__name__} cannot follow {self.state.phase!r}")

    def _start(self) -> list[Command]:
        self.state.progress = [ClaimProgress() for _ in self._plan.rules.claims]
        self._events.run_started(resumed=False)
        return self._measure_baseline()

    def _measure_baseline(self, fault: str | None = None) -> list[Command]:
        state = self.state
        state.phase = "baseline"
        name = next(baseline_owed(state), None)
        if fault is None and name is None:
            return self._begin_cycle()
        if fault is None and name is not None and state.budget_remaining != 0:
            state.probe_calls += 1
            return [Measure(name, None, context_for(self._rules, state, name))]
        cause = Cause.PROBE_ERROR if fault else Cause.OUT_OF_SAMPLES
        message = f"The baseline could not be measured. {fault or 'acquisition_budget ran out.'}"
        return self._finish(cause, ErrorInfo(type="BaselineError", message=message))

    def _resume(self, *, renewed: bool) -> list[Command]:
        state = self.state
        self._events.run_started(resumed=True)
        self._reopened = reopen_cycle(state)
        state.ended, state.error = False, None
        if state.phase == "baseline":  # No agent has run, so the world is still as it was found.
            state.baseline, state.probe_states = {}, {}
            return self._measure_baseline()
        if renewed:
            lift_escalations(state)
        if self._reopened:
            self._evaluator = ClaimEvaluator(self._plan, state)
            self._emit(events.CycleStarted, feedback=[])
            return self._keep_probing()
        # An agent that was cut off may have changed the world, so its cycle is always made again.
        return self._begin_cycle() if state.phase == "asking" else self._go_on()

    def _begin_cycle(self) -> list[Command]:
        self._reopened = False
        task = open_cycle(self._plan, self.state)
        self._evaluator = ClaimEvaluator(self._plan, self.state, self._evaluator)
        self._emit(events.CycleStarted, feedback=task.failures)
        return [Ask(task), *self._measurements()]

    def _take_answer(self, response: AgentResponse, validated: Validated | None) -> list[Command]:
        state, cycle = self.state, self.state.cycle
        cycle.problem, cycle.declined = response.problem, response.declined
        cycle.answer = {} if cycle.problem or cycle.declined else copy_json(response.claims)
        if validated and state.output_claim:
            cycle.checked[state.output_claim] = validated.result
            cycle.validated, cycle.output = validated.values, validated.output
        cycle.last_words = response.last_words
        state.spend(response.usage, response.members)
        if response.memory is not None:
            state.memory = response.memory
        state.phase = "probing"
        self._evaluator.read_answer(cycle)
        self._emit(
            events.AgentAnswered,
            answer=cycle.answer,
            problem=cycle.problem,
            declined=cycle.declined,
            usage=cycle.usage,
        )
        return self._keep_probing()

    def _take_sample(self, measured: Measured) -> list[Command]:
        cycle, probe = self.state.cycle, measured.probe
        if probe not in cycle.in_flight:
            raise RuntimeError(f"{probe} was not being measured")
        cycle.in_flight.remove(probe)
        if measured.state is not None:
            self.state.probe_states[probe] = measured.state
        sample = self._evaluator.add(probe, measured.sample)
        cycle.samples[probe].append(sample)
        self._emit(events.ProbeSampled, probe=probe, call=len(cycle.samples[probe]), sample=sample)
        return self._keep_probing()

    def _keep_probing(self) -> list[Command]:
        commands = self._measurements()
        if self.state.phase == "asking" or self.state.cycle.in_flight:
            return commands
        if drop_stale_samples(self.state, self._evaluator):
            self._evaluator = ClaimEvaluator(self._plan, self.state)
            return self._keep_probing()
        if self.state.checks and (
            name := due_check(self._plan, self.state, self._evaluator.standings())
        ):
            return [RunCheck(name)]
        return [Report(self._close(out_of_time=False))]

    def _measurements(self) -> list[Command]:
        state, cycle = self.state, self.state.cycle
        commands: list[Command] = []
        if not state.probes:
            return commands
        # Fewest samples first: a probe that is behind must be under way before its pair is asked.
        series = self._evaluator.series
        for name in sorted(self._evaluator.ready(), key=lambda name: len(series[name])):
            if state.budget_remaining != 0 and not self._evaluator.is_ahead(name):
                state.probe_calls += 1
                cycle.in_flight.append(name)
                judged = cycle.answer if cycle.validated is None else cycle.validated
                answer = copy_json(judged) if state.probes[name].takes_answer else None
                commands.append(Measure(name, answer, context_for(self._plan.rules, state, name)))
        return commands

    def _close(self, *, out_of_time: bool) -> CycleReport:
        state = self.state
        report = close_cycle(
            self._plan, state, self._evaluator, self._collector, out_of_time=out_of_time
        )
        state.history.append(report)
        state.values, state.output = self._evaluator.values(), state.cycle.output
        state.phase = "reporting"
        self._reports = self._reports or state.history[:-1]
        self._reports.append(report.model_copy())
        report._keep_state(self._rules.contract.text, self._freeze(state), self._reports)
        self._events.cycle_closed(self._plan.rules, report)
        return report

    def _go_on(self) -> list[Command]:
        if not self._another_cycle():
            return self._finish(self._spent())
        if self.state.has_proposer and (question := consultation(self._plan, self.state)):
            self.state.phase = "consulting"
            return [question]
        return self._begin_cycle()

    def _take_decisions(self, decisions: list[Decision]) -> list[Command]:
        state = self.state
        for decision in decisions:
            dated = decision.model_copy(update={"cycle": state.cycle.number})
            state.decisions.append(dated)
            state.progress += [ClaimProgress()] if dated.admitted else []
            kind = events.ProposalAdmitted if dated.admitted else events.ProposalRejected
            self._emit(kind, decision=dated)
        self._plan = plan_for(with_handlers(self._rules, state.handlers))
        return self._begin_cycle()

    def _another_cycle(self) -> bool:
        cycle = self.state.cycle
        mendable = any(p.state in TOLD and p.cause is None for p in self.state.all_progress)
        unread = self.state.checks and cycle.problem
        more = mendable or bool((cycle.findings.failures or unread) and not cycle.declined)
        return more and self._spent() is None

    def _spent(self) -> Cause | None:
        state, policy = self.state, self.state.policy
        if state.cycle.number >= policy["max_cycles"]:
            return Cause.OUT_OF_CYCLES
        if (
            policy["token_budget"] is not None
            and state.usage.total_tokens >= policy["token_budget"]
        ):
            return Cause.OUT_OF_TOKENS
        if policy["cost_budget"] is not None and state.usage.cost >= policy["cost_budget"]:
            return Cause.OUT_OF_MONEY
        return None

    def _run_out_of_time(self) -> list[Command]:
        state = self.state
        message = f"The run's timeout of {state.policy['timeout']:g} s passed."
        error = ErrorInfo.of(TimeoutError(message))
        if state.cut_off:
            return self._cut_off(Cause.DEADLINE, error)
        if state.phase == "probing":
            # The agent has answered, so older verdicts no longer hold: judge what there is.
            self._close(out_of_time=True)
        elif not self._another_cycle():
            return self._finish(self._spent())
        return self._finish(self._spent() or Cause.DEADLINE, error)

    def _cut_off(self, stop: Cause, error: ErrorInfo) -> list[Command]:
        abandon_cycle(self.state, self._evaluator)
        return self._finish(stop, error)

    def _finish(self, stop: Cause | None, error: ErrorInfo | None = None) -> list[Command]:
        state = self.state
        state.error, state.ended = error, True
        stored = self._freeze(state)()
        waits = state.phase != "asking" and any(
            t.state is ClaimState.PENDING for t in state.progress
        )
        if self._collector and not waits:
            state.cycle.findings.absorb(self._collector.of_ending(state))
        self.result = build_result(self._rules, self._plan, state, stop, stored)
        state.phase = "done"
        self._emit(events.RunFinished, result=self.result)
        return []
