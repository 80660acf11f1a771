"""What a run may use beside the loop, each as a `Feature` of its driver."""

from pathlib import Path

from ..._coverage.effects import RunEffects
from ..._coverage.tracker import tracker_state
from ..._guards.runs import RunGuard, ledger_for_chat
from ..._models.masks import make_mask
from ..._storage.file import FileRunStore
from ..._storage.run_store import RunStore
from ..._storage.sql import SqlRunStore
from ..._telemetry.logs import RunLog, is_listening
from ..._telemetry.tracing import start_trace
from ..declared_files import declared_by
from ..describing import PreparedRun
from ..driver import Feature
from .covering import Covering
from .files import PinnedFiles
from .guarding import Guarding
from .masking import Masking
from .output import TypedOutput
from .saving import Saving
from .streaming import Streaming
from .watching import Logging, Observing, Tracing
from .yielding import MANY_CLAIMS, Yielding


def features_of(run: PreparedRun, streaming: Streaming | None = None) -> list[Feature]:
    """Those that this run uses, from the outermost in."""
    options, state, spec = run.options, run.state, run.spec
    log_values = options.get("log_values", False)
    features: list[Feature] = []
    if streaming is not None:
        features.append(streaming)
    if state.mask.has_option or state.mask.patterns or state.mask.variables:
        patterns = [*state.mask.patterns, *(options.get("mask") or ())]
        features.append(Masking(make_mask(patterns, state.mask.variables)))
    trace = start_trace(state.run_id, log_values=log_values)
    if trace:
        features.append(Tracing(trace))
    if is_listening():
        features.append(Logging(RunLog(state.run_id, log_values=log_values, trace=trace)))
    tracker = options.get("coverage")
    if tracker:
        features.append(Covering(tracker, run))
    guard = options.get("guard")
    if spec.turn and guard:
        # It brings in the patterns for prose, which other runs never need.
        from .chatting import Chatting

        features.append(Chatting(spec.turn, guard))
    # They come before the stores, so that what those save says that the agent is at work.
    if state.guard or state.effects:
        listening = streaming is not None or bool(spec.turn and spec.turn.listener)
        for run_guard in _guards_of(run, log_values=log_values, listening=listening):
            features.append(Guarding(run_guard))
    pinned = spec.pinned or state.files.pinned
    if pinned:
        features.append(PinnedFiles(pinned, spec.earlier))
    declared = declared_by(spec.probes) if spec.probes else {}
    if declared:
        # It brings in git and the runners, which most runs never need.
        from .protecting import ProtectedFiles

        features.append(ProtectedFiles(declared, spec.how_to_accept))
    if state.approval:
        from .approving import Approving

        features.append(Approving())
    stores = _stores_of(run)
    if stores:
        features.append(Saving(stores))
    if state.checking.output_claim:
        features.append(TypedOutput(run.performer.checker))
    if len(run.rules.claims) > MANY_CLAIMS:
        features.append(Yielding())
    observer = options.get("on_cycle")
    if observer:
        log = RunLog(state.run_id, log_values=log_values, trace=trace)
        features.append(Observing(observer, log))
    return features


def _guards_of(run: PreparedRun, *, log_values: bool, listening: bool) -> list[RunGuard]:
    state = run.state
    store = run.options.get("store")
    guards: list[RunGuard] = []
    tracker = run.options.get("coverage")
    if tracker and state.effects:
        guards.append(
            RunEffects(
                tracker_state(tracker).effects,
                state.run_id,
                state.effects,
                store,
                tracker_state(tracker).keep,
                log_values=log_values,
                listening=listening,
            )
        )
    guard = run.options.get("guard")
    if guard and state.guard:
        ledger = ledger_for_chat(guard, store) if state.is_turn else None
        guards.append(
            RunGuard(
                guard,
                state.run_id,
                state.guard,
                run.rules,
                store,
                log_values=log_values,
                listening=listening,
                ledger=ledger,
                is_turn=state.is_turn,
            )
        )
    return guards


def _stores_of(run: PreparedRun) -> list[RunStore]:
    """The database comes first, so that no file is written for a run that it refuses."""
    stores: list[RunStore] = []
    database = run.options.get("store")
    if database:
        stores.append(SqlRunStore(database, run.state.run_id))
    path = run.options.get("save")
    if path:
        stores.append(FileRunStore(Path(path)))
    return [*stores, *run.spec.stores]
