"""The hook's child process: takes a session's baseline, or makes one cycle of its run.

The run is an ordinary one. Its agent gives the message with which the real agent stopped, and when
it is asked again, the run is put away until the next stop.
"""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import anyio

from .._agents.prompt import render_prompt
from .._agents.reply import parse_reply
from .._core.baseline import context_for
from .._models.errors import InputError, InvariantError
from .._models.exchange import AgentResponse, AgentTask, bounded_words
from .._models.policy import make_policy
from .._models.probe import StatefulProbe
from .._models.result import InvariantResult, RunStatus, status_of
from .._models.values import normalize_key, writable
from .._runtime.describing import PreparedRun
from .._runtime.judge_files import changed, digests
from .._runtime.prepare import prepare
from .._runtime.run import drive
from .._runtime.snapshot import declared_by, take
from .._runtime.spec import Baseline, Options, Resume, RunSpec
from .._runtime.store import Store
from .._settings.model import Config
from .._settings.probes import SuiteTable, with_editable
from .._settings.run import describe_resume, describe_run
from .._settings.settings import find_config, load_config, texts_of
from .._storage.checkpoints import load
from .._storage.file import FileRunStore
from .._storage.run_store import RunStore
from .._support.files import write_atomically
from .._support.signals import run_until_stopped
from .._worktree.dependencies import Dependencies
from .._worktree.git import cache_folder, forget_old, git, split
from .._worktree.paths import CACHES, CODE, Ignores, Survey
from . import notices
from .gate import FEEDBACK_MARK
from .install import wiring
from .sessions import Session, file_of, repository_of
from .tools import TOOLS, Event, Reply, Tool
from .watch import Watch, stamp, versions

_HOW_TO_ACCEPT = (
    "A person accepts the edit by beginning a prompt with `editable: {path}`. If it is the code "
    'under test, they give the probe protect = ["!{path}"] in the settings.'
)


class _Turn:
    """Drives a run until it ends, or until it asks for more than this one message."""

    def __init__(self, message: str | None) -> None:
        self._message = message
        self._scope = anyio.CancelScope()
        self.task: AgentTask | None = None
        """What the run asks of the agent next."""

    async def agent(self, task: AgentTask) -> AgentResponse:
        message, self._message = self._message, None
        if message is not None:
            words = bounded_words(message)
            return parse_reply(message, task).model_copy(update={"last_words": words})
        self.task = task
        self._scope.cancel()
        await anyio.sleep_forever()
        raise AssertionError("The run was cancelled.")

    async def drive(self, prepared: PreparedRun, store: RunStore) -> InvariantResult:
        with self._scope:
            return await drive(prepared)
        put_away = store.load()
        assert put_away is not None
        return put_away


def _kept(tool: Tool, event: Event, name: str) -> FileRunStore:
    return FileRunStore(file_of(tool, event.session).with_name(f"{name}.json"))


async def begin(tool: Tool, event: Event, store: str | None) -> tuple[Session, Reply]:
    os.chdir(event.cwd)
    found = load_config()
    assert found._file is not None
    folder, texts = found._file.parent, {str(p): text for p, text in texts_of(found).items()}
    config, turn = _frozen(str(folder), texts), _Turn(None)
    # The baseline is no run, and is not stored. But the store's files are no part of it either.
    kept = Store(store) if store else config.store
    database = kept._address.name if kept and kept._database().is_sqlite else None
    spec, _ = describe_run(config, config._workdir(), Options(store=None), agent=turn.agent)
    file = _kept(tool, event, "baseline")
    prepared = prepare(replace(spec, stores=[file]))
    # Each stop imports the probes anew, so their code is among the rules.
    pinned = digests([*config._input_files(), *_code_files(config)])
    result = await turn.drive(prepared, file)
    if turn.task is None:
        raise InputError(result.error.message if result.error else "There is no baseline.")
    root = repository_of(folder) or folder
    watch = _watch(root, config, prepared, list(pinned))
    if database:
        watch["skipped"] += [os.path.realpath(database + end) for end in ("", "-wal", "-shm")]
    forget_old(cache_folder() / "sessions")
    session = Session(
        str(folder),
        str(root),
        texts,
        pinned,
        wiring(tool, folder),
        watch,
        stamp(versions(watch)),
    )
    return session, Reply(notices.begun(config._contract().contract.name))


async def stop(
    tool: Tool, event: Event, store: str | None, session: Session
) -> tuple[Session, Reply]:
    options = Options(tags={"hook": tool.name, "session": writable(event.session)})
    # The person pays for their own session, and its tool tells a hook of no usage.
    options |= Options(token_budget=None, cost_budget=None)
    if store:
        options["store"] = Store(store)
    os.chdir(session.folder)
    config = _frozen(session.folder, session.texts)
    most = min(make_policy(**config.policy)["max_cycles"], tool.max_stops or sys.maxsize)
    options["max_cycles"] = most if session.may_block else 1
    # Gemini CLI may send all that the agent has said since the prompt.
    turn = _Turn(writable(event.text.removeprefix(f"{session.said}\n")))
    file = _kept(tool, event, "run")
    earlier = _loaded(file if session.running else _kept(tool, event, "baseline"))
    spec = _describe(_allowing(config, session), session, options, turn, earlier)
    now = wiring(tool, Path(session.folder))
    edited = [*changed(session.pinned), *(p for p in now if now[p] != session.wiring.get(p))]
    # No file has this digest, so the run reports each as it does an edited contract.
    pinned = digests(config._judge_files()) | dict.fromkeys(edited, "unknown")
    prepared = prepare(replace(spec, stores=[file], pinned=pinned))
    before = versions(session.watch)
    result = await turn.drive(prepared, file)
    session.running, session.said, session.passed = False, "", ""
    if turn.task is not None:
        session.running, session.said = True, event.text
        feedback = render_prompt(turn.task.model_copy(update={"goal": None}))
        return session, Reply(notices.blocked(result), f"{FEEDBACK_MARK}\n\n{feedback}")
    if status_of(result) is not RunStatus.CONVERGED:
        session.may_block = False
        return session, Reply(notices.unfinished(result))
    if any(map(CODE.match, _edits(before, versions(session.watch), session))):
        return session, Reply(notices.OVERTAKEN)
    notice = notices.passed(result, session.editable)
    await _use_up_permits(config, session, prepared)
    after = versions(session.watch)
    if _rests_on_files(prepared, result) and not _edits(before, after, session):
        session.passed = stamp(after)
    return session, Reply(notice)


def _frozen(folder: str, texts: dict[str, str]) -> Config:
    config = find_config(Path(folder), lambda path: texts.get(str(path)))
    assert config is not None
    return config


def _suites(config: Config) -> dict[str, SuiteTable]:
    return {name: t for name, t in config.probes.items() if isinstance(t, SuiteTable)}


def _allowing(config: Config, session: Session) -> Config:
    probes = {name: with_editable(table, session.editable) for name, table in config.probes.items()}
    return config.model_copy(update={"probes": probes, "goal": session.goal or None})


def _loaded(store: RunStore) -> InvariantResult:
    result = store.load()
    if result is None:
        raise InputError("This session's baseline was deleted. Check the work with `verify`.")
    return result


def _describe(
    config: Config, session: Session, options: Options, turn: _Turn, earlier: InvariantResult
) -> RunSpec:
    """`earlier` is the run under way or, if there is none, the one that measured the baseline."""
    cwd = config._workdir()
    if session.running:
        spec = describe_resume(config, cwd, options, Resume(earlier), agent=turn.agent)
    else:
        first = load(earlier.resume_state)
        baseline = Baseline(
            first.sampling.baseline,
            first.sampling.probe_states | session.renewed,
            session.watched_tree or first.files.watched_tree,
        )
        spec, _ = describe_run(config, cwd, options, agent=turn.agent)
        spec = replace(spec, baseline=baseline, snapshot=session.snapshot or first.files.snapshot)
    return replace(spec, how_to_accept=_HOW_TO_ACCEPT)


async def _use_up_permits(config: Config, session: Session, run: PreparedRun) -> None:
    """The tests that passed become the old tests, so the allowed edit stands, and no later one."""
    if not session.editable:
        return
    for name, table in _suites(config).items():
        probe = table.model_copy(update={"base": None}).load(name, config._workdir())
        key = next(k for k in run.state.sampling.probes if normalize_key(k) == normalize_key(name))
        context = context_for(run.rules, run.state, key)
        assert isinstance(probe.fn, StatefulProbe) and context is not None
        session.renewed[key] = await probe.fn.begin(context.fields)
    session.snapshot = dict(take(declared_by(run.spec.probes or {})))
    session.editable = []


def _code_files(config: Config) -> Iterator[str]:
    for _, reference in config._judging_code():
        where = reference.rpartition(":")[0]
        by_name = getattr(sys.modules.get(where), "__file__", None)
        yield by_name or str(Path(config._file or "").parent / where)


def _watch(root: Path, config: Config, run: PreparedRun, pinned: list[str]) -> Watch:
    survey = Survey(root, Ignores({}), deep=True)
    survey.visit("")
    tracked = _listed(root, "--cached") if survey.dependencies else set()
    inside = [
        path
        for path in survey.dependencies
        if not any(file.startswith(f"{root / path}{os.sep}") for file in tracked)
    ]
    places = [probe.folder for probe in run.performer.probes.values()]
    places += [table.hidden for table in _suites(config).values()]
    outside = {Path(place).resolve() for place in filter(None, [*places, *pinned])}
    return Watch(
        whole=[str(root), *(str(path) for path in outside if not path.is_relative_to(root))],
        top=list(map(str, Dependencies(root, root, ["python"], {}, inside).folders)),
        skipped=[str(cache_folder()), *(str(root / path) for path in inside)],
        caches=sorted(CACHES),
    )


def _listed(root: Path, *which: str) -> set[str]:
    paths = split(git(root, "ls-files", "-z", *which)) if repository_of(root) else []
    return {str(root / path) for path in paths}


def _edits(before: dict[str, str], after: dict[str, str], session: Session) -> set[str]:
    """What changed while the probes ran, and so was not judged, less what they may have written."""
    root, differing = Path(session.root), {path for path, _ in before.items() ^ after.items()}
    if not differing:
        return set()
    new_code = filter(CODE.match, _listed(root, "--others", "--exclude-standard"))
    return differing & {*_listed(root, "--cached"), *new_code}


def _rests_on_files(run: PreparedRun, result: InvariantResult) -> bool:
    """A pass on a service, or on the agent's answer, says nothing of the next stop."""
    answered = any(claim.basis in ("agent", "mixed") for claim in result.claims)
    return not answered and all(probe.folder for probe in run.performer.probes.values())


async def _answer(name: str, sent: list[Any], store: str | None, kept: Any) -> Any:
    tool, event = TOOLS[name], Event(*sent)
    try:
        session, reply = await (
            stop(tool, event, store, Session(**kept)) if kept else begin(tool, event, store)
        )
    except (InvariantError, OSError) as error:
        return str(error)
    return vars(session), astuple(reply)


if __name__ == "__main__":
    job = json.loads(Path(sys.argv[1]).read_bytes())
    answer = run_until_stopped(lambda: _answer(*job))
    write_atomically(Path(sys.argv[2]), json.dumps(answer).encode())
