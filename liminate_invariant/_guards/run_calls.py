"""What a run keeps of its agent's guarded calls, until the core hears of them."""

import contextlib
import threading
from collections.abc import Callable, Collection
from copy import deepcopy

from .._agents.calling import MEMBER
from .._core.messages import Called
from .._core.state import GuardSlot, GuardSlotName
from .._models.approvals import Approval
from .._models.effects import STRAY, Call
from .._models.events import CallDecided
from .._models.evidence import Findings
from .._models.exchange import Failure, claimless_failure
from .._support.masking import DEFAULT_MASK, DefaultMask
from .once import Repeat, Repeats, Returned

_MAX_FAILURES = 20
_STRAY = (
    "It was called outside this run while the agent was at work, perhaps by the agent. "
    "A thread of the agent's needs contextvars.copy_context()."
)


class RunCalls:
    """The calls that one run's agent makes. Any thread may add to it."""

    def __init__(
        self,
        run_id: str,
        slot: GuardSlot,
        read: Collection[str],
        *,
        log_values: bool,
        listening: bool,
        is_effect: Callable[[str], bool] = lambda tool: False,
    ) -> None:
        """`read` are the tools whose calls the run's contract reads.

        `is_effect` says whether the run makes a tool's calls only once.
        """
        self.run_id = run_id
        self.session = slot.session
        self.prefix = slot.call_prefix
        self.read = read
        self.log_values = log_values
        self.listening = listening
        self.slot_name: GuardSlotName = "guard"
        self.on_findings: Callable[[Findings], None] | None = None
        """Receives the coverage evidence that a tracker derives from each of these calls."""
        self.on_news: Callable[[], object] | None = None
        """Is called, in any thread, when there is something to drain."""
        self.may_be_blocked = False
        """Whether a blocked call is no failure. In a chat, an honest reply settles it."""
        self.cycle = 0
        self.turn = 0
        """How often the agent has been asked. A thread may outlive the turn that started it."""
        self.asking = False
        self._lock = threading.Lock()
        self._all = {call.id: call for call in slot.calls}
        self._inherited = {call.id: call for call in slot.inherited}
        self._changed: dict[str, Call] = {}
        self._withdrawn: list[str] = []
        self._blocked: dict[str, list[Failure]] = {}
        """The failures of blocked calls that the agent has not corrected, by `note`'s `purpose`."""
        self._events: list[CallDecided] = []
        self._waiting: dict[str, Approval] = {}
        self._waiting_has_changed = False
        self._repeats = Repeats(run_id, is_effect)
        # Nested runs share one mask, since either may print a secret that the other has seen.
        self.mask = DEFAULT_MASK.get() or DefaultMask()
        self.mask.show([[call.arguments, call.result] for call in slot.calls])

    def begin_turn(self, cycle: int) -> None:
        with self._lock:
            self.cycle = cycle
            self.asking = True
            self.turn += 1
            self._repeats.begin_turn(self._not_to_repeat().values())

    def _not_to_repeat(self) -> dict[str, Call]:
        if self._inherited:
            return self._inherited | self._all
        return self._all

    def _is_in(self, turn: int) -> bool:
        return self.asking and turn == self.turn

    def known(self) -> list[Call]:
        with self._lock:
            return list(self._all.values())

    def lost(self) -> Call | None:
        """The record that stands for calls of which nothing is known, if there were any."""
        return self._repeats.lost

    def repeat(self, call: Call, turn: int) -> Repeat | None:
        """Match a call with the one of an earlier turn that it repeats."""
        with self._lock:
            if not self._is_in(turn):
                return None
            return self._repeats.repeat(call, self._not_to_repeat())

    def result_of(self, call: Call) -> Returned:
        with self._lock:
            return self._repeats.returned.get(call.id) or Returned(deepcopy(call.result))

    def keep_result(self, call: Call, returned: Returned) -> None:
        with self._lock:
            self._repeats.returned[call.id] = returned

    def take_key(self, same: str) -> tuple[int, str]:
        with self._lock:
            return self._repeats.take_key(same)

    def give_back_key(self, same: str, number: int) -> None:
        with self._lock:
            self._repeats.give_back(same, number)

    def made(self, call: Call) -> bool:
        """Whether a call on the ledger is this run's, and not an earlier one's with the same id."""
        prefix = call.id[: call.id.find("-") + 1]
        return call.run_id == self.run_id and (not self.prefix or prefix in ("", self.prefix))

    def note(self, call: Call, purpose: str = "", *, only_in_turn: int | None = None) -> bool:
        """Keep a call's latest state, and say whether it was kept.

        A call that succeeds mends the earlier blocked ones that had the same `purpose`, unless
        it is a call of a tracker's effect.
        """
        with self._lock:
            if only_in_turn is not None and not self._is_in(only_in_turn):
                return False
            self._changed[call.id] = self._all[call.id] = call
            self.mask.show([call.arguments, call.result])
            self._wake()
            if call.outcome == "blocked" and (self.may_be_blocked or call.approval):
                self._blocked.pop(purpose, None)
            elif call.outcome == "blocked":
                failure = self._failure(call.reason, call.broken, MEMBER.get())
                self._blocked.setdefault(purpose, []).append(failure)
            elif call.outcome == "succeeded" and self.slot_name == "guard":
                self._blocked.pop(purpose, None)
            return True

    def _failure(self, message: str, broken: list[str], member: str | None = None) -> Failure:
        failure = claimless_failure("effect", "EFFECT_BLOCKED", message, member)
        if self.slot_name == "effects":
            failure["broken"] = broken
        return failure

    def withdraw(self, call: Call) -> None:
        with self._lock:
            self._all.pop(call.id, None)
            self._changed.pop(call.id, None)
            self._withdrawn.append(call.id)

    def doubt(self, tool: str) -> None:
        self.note(Call(tool=tool, reason=_STRAY, id=STRAY + tool, cycle=self.cycle))

    def tell(self, event: CallDecided) -> None:
        with self._lock:
            if self.listening:
                self._events.append(event)
                self._wake()

    def _wake(self) -> None:
        if self.on_news and self.asking:
            with contextlib.suppress(RuntimeError):  # The loop may have closed meanwhile.
                self.on_news()

    def note_approval(self, approval: Approval) -> None:
        with self._lock:
            self._waiting.pop(approval.id, None)
            if approval.status == "waiting":
                self._waiting[approval.id] = approval
            self._waiting_has_changed = True

    def wait_only_for(self, approvals: Collection[Approval]) -> None:
        with self._lock:
            # A resumed run's state may list requests that have been decided or have expired.
            self._waiting_has_changed = True
            self._waiting = {approval.id: approval for approval in approvals}

    def drain(self) -> tuple[Called | None, list[CallDecided]]:
        """What has happened since the last time."""
        with self._lock:
            calls = list(self._changed.values())
            events = self._events
            withdrawn = self._withdrawn
            self._changed = {}
            self._events = []
            self._withdrawn = []
            failures = []
            if not self.asking:  # Until then, the agent may yet mend a blocked call.
                for unmended in self._blocked.values():
                    failures += unmended
                self._blocked = {}
                for message in self._repeats.end_turn(self._not_to_repeat()):
                    failures.append(self._failure(message, ["once"]))
            waiting = None
            if self._waiting_has_changed:
                waiting = list(self._waiting.values())
            self._waiting_has_changed = False
        if not (calls or failures or withdrawn) and waiting is None:
            return None, events
        failures = failures[-_MAX_FAILURES:]
        return Called(calls, failures, withdrawn, self.slot_name, waiting=waiting), events
