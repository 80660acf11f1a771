"""The hook's child process: takes a session's baseline, or makes one cycle of its run.

The run is an ordinary one. Its agent gives the message with which the real agent stopped, and when
it is asked again, the run is put away until the next stop.
"""

import json
import os
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import anyio

from .._agents.coding.base import CodingAgent, Event, Places
from .._agents.coding.known import CODING_AGENTS
from .._agents.prompt import render_prompt
from .._agents.replies import parse_reply
from .._core.baseline import context_for
from .._models.errors import InputError, InvariantError
from .._models.exchange import AgentResponse, AgentTask, bounded_words
from .._models.policy import make_policy
from .._models.probe import StatefulProbe
from .._models.result import InvariantResult, RunStatus, status_of
from .._models.values import normalize_key, writable
from .._runtime.declared_files import declared_by
from .._runtime.describing import PreparedRun
from .._runtime.driver import Driver, Feature
from .._runtime.features import features_of
from .._runtime.judge_edits import content_of
from .._runtime.judge_files import changed, digests
from .._runtime.prepare import prepare
from .._runtime.snapshot import compare, take
from .._runtime.spec import Baseline, Options, Resume, RunSpec
from .._runtime.store import Store
from .._settings.model import Settings
from .._settings.probes import SuiteTable, with_editable
from .._settings.run import describe_resume, describe_run
from .._settings.settings import find_config, read_settings, texts_of
from .._storage.checkpoints import load
from .._storage.file import FileRunStore
from .._storage.run_store import RunStore
from .._storage.store import backend_of
from .._support.files import write_atomically
from .._support.signals import run_until_stopped
from .._worktree.dependencies import Dependencies
from .._worktree.git import forget_old, git, split
from .._worktree.paths import CACHES, CODE, Ignores, Survey
from .._worktree.refusals import Versions
from .._worktree.space import cache_folder
from . import notices, unverified
from .frozen import FrozenFiles
from .gate import FEEDBACK_MARK
from .install import wiring
from .protocol import HookReply, fitted
from .repository import head_of, main_checkout, repository_of
from .sessions import Session
from .watch import Watch, stamp, versions

_HOW_TO_ACCEPT = (
    'If it is the code under test, a person gives the probe protect = ["!{path}"] in the settings.'
)


class _OneStop:
    """Drives a run until it ends, or until it asks for more than this one message."""

    def __init__(self, message: str | None) -> None:
        self._message = message
        self._scope = anyio.CancelScope()
        self.task: AgentTask | None = None
        """What the run asks of the agent next."""

    async def agent(self, task: AgentTask) -> AgentResponse:
        message = self._message
        self._message = None
        if message is not None:
            words = bounded_words(message)
            return parse_reply(message, task).model_copy(update={"last_words": words})
        self.task = task
        self._scope.cancel()
        await anyio.sleep_forever()
        raise AssertionError("The run was cancelled.")

    async def drive(
        self, prepared: PreparedRun, store: RunStore, *more: Feature
    ) -> InvariantResult:
        with self._scope:
            return await Driver(prepared, [*features_of(prepared), *more]).run()
        put_away = store.load()
        assert put_away is not None
        return put_away


@dataclass(frozen=True)
class _Job:
    tool: CodingAgent
    event: Event
    store: str | None
    file: Path
    """That of the session."""

    def kept(self, name: str) -> FileRunStore:
        return FileRunStore(self.file.with_name(f"{name}.json"))


async def begin(
    job: _Job, cwd: Path, *, holding_back: bool = False, after_a_pass: bool = False
) -> tuple[Session, HookReply]:
    """Freeze the settings that hold in a folder, and measure the baseline."""
    cwd = cwd.resolve()
    os.chdir(cwd)
    found = read_settings()
    assert found.file is not None
    folder = found.file.parent
    texts = {str(path): text for path, text in texts_of(found).items()}
    config = _frozen(str(folder), texts)
    one_stop = _OneStop(None)
    if after_a_pass:
        probes = dict(config.probes)
        for name, table in _suites(config).items():
            probes[name] = table.model_copy(update={"base": None})
        config = config.model_copy(update={"probes": probes})
    # The baseline is no run, and is not stored. But the store's files are no part of it either.
    kept = Store(job.store) if job.store else config.store
    database = None
    if kept and backend_of(kept).database().is_sqlite:
        database = backend_of(kept).address.name
    spec, _ = describe_run(config, config.workdir(), Options(store=None), agent=one_stop.agent)
    # Under a new name, so that an earlier baseline still serves if this one cannot be taken.
    name = f"baseline-{time.time_ns()}"
    file = job.kept(name)
    prepared = prepare(replace(spec, stores=[file]))
    # Each stop imports the probes anew, so their code is among the rules.
    pinned = digests([*config.input_files(), *_code_files(config)])
    result = await one_stop.drive(prepared, file)
    if one_stop.task is None:
        if result.error:
            raise InputError(result.error.message)
        raise InputError("There is no baseline.")
    root = repository_of(folder) or folder
    watch = _watch(root, config, prepared, list(pinned))
    if database:
        watch["skipped"] += [os.path.realpath(database + end) for end in ("", "-wal", "-shm")]
    forget_old(cache_folder() / "sessions")
    settings = job.tool.settings_files(Places(cwd, folder, root, main_checkout(root)))
    # The tool writes there whenever the person grants it something. `wiring` sees what matters.
    watch["skipped"] += set(map(str, settings)) - _listed(root, "--cached")
    wired = wiring(job.tool, settings)
    now = stamp(versions(watch))
    session = Session(str(folder), str(root), texts, pinned, wired, watch, untouched=now, idle=now)
    session.tool = job.tool.name
    session.baseline = name
    session.mask_patterns = config.mask.patterns
    session.mask_variables = config.mask.env
    for path in map(os.path.abspath, _code_files(config)):
        session.code[path] = content_of(path).decode(errors="replace")
    session.commit = session.head = head_of(root)
    session.settled = unverified.snapshot(root)
    session.unverified = unverified.edits_since(session.settled, root) or {}
    declared = declared_by(prepared.spec.probes or {})
    if not all(edit.allowed for edit in compare(declared, take(declared))):
        session.unverified = None
    elif not load(result.resume_state).files.watched_tree:
        session.watched_tree = session.settled or {}
    if holding_back:
        session.snapshot = dict(take(declared, unverified.baseline_of(session)))
    if session.unverified != {}:
        # The baseline leaves out a refused edit, so there is a change to judge already.
        session.untouched = ""
    return session, HookReply(notices.begun(config.contract_source().contract.name))


async def follow(job: _Job, old: Session) -> tuple[Session, HookReply]:
    """Begin again, after the person has pulled or switched branches."""
    edits = unverified.still_standing(old)
    session = await _begin_without(edits, job, Path(old.folder), Path(old.root))
    session.editable = old.editable
    return _in_place_of(old, session, job.tool), HookReply()


def _in_place_of(old: Session, session: Session, tool: CodingAgent) -> Session:
    session.wiring = wiring(tool, old.wiring)
    session.doubts_prompts = old.doubts_prompts
    session.begin_turn(old.goal, old.prompted)
    return session


async def enter(job: _Job, home: Session) -> tuple[Session, HookReply]:
    """Begin in another work tree of the repository, in which the agent has worked already."""
    tree = repository_of(job.event.cwd)
    assert tree is not None
    edits = unverified.since_branching(tree, home.commit)
    folder = tree / Path(home.folder).relative_to(home.root)
    session = await _begin_without(edits, job, folder, tree)
    if _rules(session) != _rules(home):
        raise InputError("Its settings or its contract differ from this session's.")
    return session, HookReply()


async def _begin_without(
    edits: Mapping[str, Versions], job: _Job, folder: Path, root: Path
) -> Session:
    with unverified.held_back(root, edits):
        session, _ = await begin(job, folder, holding_back=bool(edits))
    measured = load(_loaded(job.kept(session.baseline)).resume_state).sampling.baseline
    if edits and measured:
        raise InputError(f"{', '.join(measured)} cannot be measured without the agent's edits.")
    return session


def _rules(session: Session) -> dict[str, str]:
    """The digests of its rules, by names that are the same in every work tree."""
    return {path.removeprefix(session.root): digest for path, digest in session.pinned.items()}


async def stop(job: _Job, session: Session) -> tuple[Session, HookReply]:
    tool = job.tool
    event = job.event
    options = Options(tags={"hook": tool.name, "session": writable(event.session)})
    # The person pays for their own session, and its tool tells a hook of no usage.
    options |= Options(token_budget=None, cost_budget=None)
    if job.store:
        options["store"] = Store(job.store)
    if session.approval:
        options["approve"] = session.approval
    os.chdir(session.folder)
    config = _frozen(session.folder, session.texts)
    most = min(make_policy(**config.policy)["max_cycles"], tool.max_stops or sys.maxsize)
    before = versions(session.watch)
    # An agent that has only talked since the person was asked to approve is not told again.
    is_persons_turn = not session.running and stamp(before) == session.in_review
    may_block = session.may_block and not event.planning and not is_persons_turn
    options["max_cycles"] = most if may_block else 1
    if event.planning:
        session.running = False
    one_stop = _OneStop(writable(session.news_in(event.text)))
    file = job.kept("run")
    if session.running:
        earlier = _loaded(file)
    else:
        earlier = _loaded(job.kept(session.baseline))
    spec = _describe(_allowing(config, session), session, options, one_stop, earlier)
    texts = {os.path.abspath(path): text.encode() for path, text in session.texts.items()}
    pinned = {path: digest for path, digest in session.pinned.items() if path in texts}
    prepared = prepare(replace(spec, stores=[file], pinned=pinned, earlier=texts))
    result = await one_stop.drive(prepared, file, FrozenFiles(tool, session))
    session.running = False
    session.said = session.passed = session.in_review = ""
    session.unverified = None
    if one_stop.task is not None:
        session.running = True
        session.note_said(event.text)
        return session, HookReply(
            notices.blocked(result), _feedback(one_stop.task, tool.max_message)
        )
    if status_of(result) is not RunStatus.CONVERGED:
        return session, _let_go(session, result, prepared, planning=event.planning)
    if any(map(CODE.match, _edits(before, versions(session.watch), session))):
        return session, HookReply(notices.OVERTAKEN)
    notice = notices.passed(result, session.editable)
    if result.review and changed(session.pinned):
        try:
            fresh, _ = await begin(job, Path(session.folder), after_a_pass=True)
        except InvariantError as error:
            return session, HookReply(notice).noting(notices.OLD_RULES.format(error))
        session = _in_place_of(session, fresh, tool)
        notice += f"\n{notices.NEW_RULES}"
    else:
        session.settled = unverified.snapshot(Path(session.root))
        session.unverified = {}
        if result.review:
            session.wiring = wiring(tool, session.wiring)
        if result.review or session.editable:
            await _renew_baseline(config, session, prepared)
    after = versions(session.watch)
    # On Windows a program can set all of a file's times, so they prove nothing there.
    lasts = os.name != "nt" and _rests_on_files(prepared, result)
    if lasts and not _edits(before, after, session):
        session.passed = stamp(after)
    return session, HookReply(notice)


def _let_go(
    session: Session, result: InvariantResult, run: PreparedRun, *, planning: bool
) -> HookReply:
    """Let the agent stop after a run that did not pass, and return the notice for the person."""
    # A new baseline would freeze the rules anew, so an edit to them cannot be held back.
    if not run.state.cycle.edits:
        session.unverified = unverified.edits_since(session.settled, Path(session.root))
    if not planning:
        session.may_block = False
    if result.review and result.needs_review:
        session.in_review = stamp(versions(session.watch))
        return notices.for_review(result.review)
    reply = HookReply(notices.unfinished(result))
    if planning:
        return reply.noting(notices.PLANNING)
    return reply


def _feedback(task: AgentTask, limit: int | None) -> str:
    def rendered(**left_out: object) -> str:
        return f"{FEEDBACK_MARK}\n\n{render_prompt(task.model_copy(update=left_out))}"

    whole = rendered(goal=None)
    if fitted(whole, limit) == whole:
        return whole
    # The failures matter more than the contract, and each of them names its rule.
    return rendered(goal=None, contract="")


def _frozen(folder: str, texts: dict[str, str]) -> Settings:
    config = find_config(Path(folder), lambda path: texts.get(str(path)))
    assert config is not None
    return config


def _suites(config: Settings) -> dict[str, SuiteTable]:
    return {name: table for name, table in config.probes.items() if isinstance(table, SuiteTable)}


def _allowing(config: Settings, session: Session) -> Settings:
    probes = {name: with_editable(table, session.editable) for name, table in config.probes.items()}
    return config.model_copy(update={"probes": probes, "goal": session.goal or None})


def _loaded(store: RunStore) -> InvariantResult:
    result = store.load()
    if result is None:
        raise InputError("This session's baseline was deleted. Check the work with `verify`.")
    return result


def _describe(
    config: Settings,
    session: Session,
    options: Options,
    one_stop: _OneStop,
    earlier: InvariantResult,
) -> RunSpec:
    """`earlier` is the run under way or, if there is none, the one that measured the baseline."""
    cwd = config.workdir()
    if session.running:
        spec = describe_resume(config, cwd, options, Resume(earlier), agent=one_stop.agent)
    else:
        first = load(earlier.resume_state)
        baseline = Baseline(
            first.sampling.baseline,
            first.sampling.probe_states | session.renewed,
            session.watched_tree or first.files.watched_tree,
        )
        spec, _ = describe_run(config, cwd, options, agent=one_stop.agent)
        spec = replace(spec, baseline=baseline, snapshot=session.snapshot or first.files.snapshot)
    return replace(spec, how_to_accept=_HOW_TO_ACCEPT)


async def _renew_baseline(config: Settings, session: Session, run: PreparedRun) -> None:
    """The tests that passed become the old tests, so the allowed edit stands, and no later one."""
    keys = {normalize_key(key): key for key in run.state.sampling.probes}
    for name, table in _suites(config).items():
        probe = table.model_copy(update={"base": None}).load(name, config.workdir())
        key = keys[normalize_key(name)]
        context = context_for(run.rules, run.state, key)
        assert isinstance(probe.fn, StatefulProbe) and context is not None
        session.renewed[key] = await probe.fn.begin(context.fields)
    session.snapshot = dict(take(declared_by(run.spec.probes or {})))
    session.watched_tree = session.settled or {}
    session.editable = []


def _code_files(config: Settings) -> Iterator[str]:
    for _, reference in config.judging_code():
        where = reference.rpartition(":")[0]
        by_name = getattr(sys.modules.get(where), "__file__", None)
        yield by_name or str(Path(config.file or "").parent / where)


def _watch(root: Path, config: Settings, run: PreparedRun, pinned: list[str]) -> Watch:
    survey = Survey(root, Ignores({}), deep=True)
    survey.visit("")
    inside = []
    if survey.dependencies:
        tracked = _listed(root, "--cached")
        for path in survey.dependencies:
            prefix = f"{root / path}{os.sep}"
            if not any(file.startswith(prefix) for file in tracked):
                inside.append(path)
    places = [probe.folder for probe in run.performer.probes.values()]
    places += [table.hidden for table in _suites(config).values()]
    outside = {Path(place).resolve() for place in [*places, *pinned] if place}
    return Watch(
        whole=[str(root), *(str(path) for path in outside if not path.is_relative_to(root))],
        top=list(map(str, Dependencies(root, root, ["python"], {}, inside).folders)),
        skipped=[str(cache_folder()), *(str(root / path) for path in inside)],
        caches=sorted(CACHES),
    )


def _listed(root: Path, *which: str) -> set[str]:
    if not repository_of(root):
        return set()
    paths = split(git(root, "ls-files", "-z", *which))
    return {str(root / path) for path in paths}


def _edits(before: dict[str, str], after: dict[str, str], session: Session) -> set[str]:
    """What changed while the probes ran, and so was not judged, less what they may have written."""
    root = Path(session.root)
    differing = {path for path, _ in before.items() ^ after.items()}
    if not differing:
        return set()
    new_code = filter(CODE.match, _listed(root, "--others", "--exclude-standard"))
    return differing & {*_listed(root, "--cached"), *new_code}


def _rests_on_files(run: PreparedRun, result: InvariantResult) -> bool:
    """A pass on a service, or on the agent's answer, says nothing of the next stop."""
    answered = any(claim.basis in ("agent", "mixed") for claim in result.claims)
    return not answered and all(probe.folder for probe in run.performer.probes.values())


async def _answer(
    step: str, tool: str, event: list[Any], store: str | None, file: str, kept: Any
) -> Any:
    job = _Job(CODING_AGENTS[tool], Event(*event), store, Path(file))
    try:
        if step == "begin":
            session, reply = await begin(job, Path(job.event.cwd))
        else:
            steps = {"follow": follow, "enter": enter, "stop": stop}
            session, reply = await steps[step](job, Session(**kept))
    except (InvariantError, OSError) as error:
        return str(error)
    return vars(session), astuple(reply)


if __name__ == "__main__":
    job = json.loads(Path(sys.argv[1]).read_bytes())
    answer = run_until_stopped(lambda: _answer(*job))
    write_atomically(Path(sys.argv[2]), json.dumps(answer).encode())
