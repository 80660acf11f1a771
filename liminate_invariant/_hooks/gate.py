"""Decides each event of a session. Whatever goes wrong, the person is told."""

import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import astuple, replace
from pathlib import Path

from .._agents.coding.base import CodingAgent, Event
from .._support.digests import short_digest
from .._support.files import lock_for
from .._support.signals import end_with_us
from .._support.text import count, inert, tail
from . import sessions
from .install import wiring
from .permits import TOKEN, permits_in
from .protocol import PROGRAM, TIME_LIMIT, Fault, HookReply, read_event
from .repository import head_of, nested_work_trees, repository_of, shared_folder
from .sessions import Session
from .watch import stamp, versions

FEEDBACK_MARK = f"{PROGRAM} has checked your work, and it is not done yet."
"""Begins all feedback. Gemini CLI sends feedback back to us as a prompt."""
_PERSONS = ("", "user", "sdk")
"""Claude Code names other sources for timers and background tasks, if it names any."""
_LATE = (
    "This session had no baseline, so the files as they are now have become it. "
    "Earlier changes are not checked."
)
_CARRIED_ON = (
    "The last session left work that is not verified, so its baseline and rules still hold. "
    "To begin afresh, quit the tool and start it again."
)
_FOLLOWED = "You have checked out another commit, so the baseline has moved with it."
_NOT_FOLLOWED = (
    "Another commit is checked out, but the baseline stays. {} "
    "If you pulled or switched branches, quit the tool and start a new session."
)
_GRACE = 10
_MAX_GOAL = 10_000


def respond(tool: CodingAgent, store: str | None) -> int:
    """Answer the event on standard input."""
    # As an exception, so that the child is stopped too.
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        reply = _Gate(tool, read_event(tool, sys.stdin.buffer.read()), store).decide()
    except Fault as fault:
        reply = HookReply(f"NOT VERIFIED. {fault}")
    except (Exception, KeyboardInterrupt) as error:
        reply = HookReply(f"NOT VERIFIED. The hook ended on {error!r}.")
    finally:
        signal.signal(signal.SIGTERM, usual)
    print(replace(reply, notice=inert(reply.notice)).as_json(tool.max_message))
    return 0


class _Gate:
    def __init__(self, tool: CodingAgent, event: Event, store: str | None) -> None:
        self._tool = tool
        self._event = event
        self._store = store
        self._began = time.time()
        self._file = sessions.file_of(tool, event.session)

    def decide(self) -> HookReply:
        if self._event.kind == "settings":  # It changes nothing, so it waits for no test run.
            return self._settings(sessions.load(self._file))
        with lock_for(self._file).acquire(timeout=TIME_LIMIT):
            handlers = {"start": self._start, "prompt": self._prompt, "stop": self._stop}
            return handlers[self._event.kind](sessions.load(self._file))

    def _start(self, session: Session | None) -> HookReply:
        source = self._event.source
        if session:
            self._file.touch()  # It is now the one that a /clear would follow.
        # Compaction comes in the middle of the agent's work, which must not become the baseline.
        if session or source == "compact" or self._event.in_subagent:
            return HookReply()
        if source in ("clear", "fork", "resume") and self._carry_on():
            return HookReply(_CARRIED_ON)
        _, reply = self._in_child("begin", None, self._file)
        if source == "resume":
            return HookReply(_LATE)
        return reply

    def _carry_on(self) -> bool:
        """Take over the last session here, if its work is not verified. No tool names it."""
        cwd = Path(self._event.cwd).resolve()
        found = sessions.latest(self._tool, repository_of(cwd) or cwd)
        if found is None:
            return False
        file, session = found
        if session.idle and session.unverified == {}:
            return False
        baseline = f"{session.baseline}.json"
        shutil.copy(file.with_name(baseline), self._file.with_name(baseline))
        session.begin_turn("", self._began)
        sessions.save(self._file, session)
        return True

    def _prompt(self, session: Session | None) -> HookReply:
        event = self._event
        if FEEDBACK_MARK in event.text or event.in_subagent:
            return HookReply()
        if session is not None:
            session, reply = self._follow(session)
        elif event.source in _PERSONS:
            session, _ = self._in_child("begin", None, self._file)
            reply = HookReply(_LATE)
        else:
            return HookReply()
        session.idle = ""
        if event.source in _PERSONS:
            session.begin_turn(session.masked(event.text)[:_MAX_GOAL], self._began)
            reply = reply.noting(self._permit(session))
        sessions.save(self._file, session)
        return reply

    def _follow(self, session: Session) -> tuple[Session, HookReply]:
        """Move the baseline if the person has pulled or switched branches since the last turn."""
        head = head_of(session.root)
        if head == session.head:
            return session, HookReply()
        session.head = head
        if not session.idle:
            why = "The agent's turn had not ended, so this may be its doing."
            return session, HookReply(_NOT_FOLLOWED.format(why))
        if stamp(versions(session.watch)) == session.idle:  # A commit changes no file.
            return session, HookReply()
        try:
            session, _ = self._in_child("follow", session, self._file)
        except Fault as fault:
            return session, HookReply(_NOT_FOLLOWED.format(fault))
        return session, HookReply(_FOLLOWED)

    def _permit(self, session: Session) -> str:
        permits = permits_in(self._event.text)
        if not permits:
            return ""
        if session.doubts_prompts and not self._event.source:
            return "No edit is allowed, as the agent has scheduled a prompt like this one."
        lines = []
        if permits.editable:
            session.editable += permits.editable
            lines.append(f"Until the next pass, the agent may edit: {', '.join(permits.editable)}")
        if TOKEN.fullmatch(permits.approval):
            session.approval = permits.approval
            lines.append("Your approval counts in this turn, if the edits stay as you saw them.")
        elif permits.approval:
            lines.append("Nothing is approved: that is not the token of a review.")
        return "\n".join(lines)

    def _stop(self, session: Session | None) -> HookReply:
        event = self._event
        if session is None and event.in_subagent:
            return HookReply()
        if session is None:
            raise Fault(
                "This session has no baseline: it could not be taken, or it was deleted. "
                f"Check the work with `{PROGRAM} verify`."
            )
        root = Path(session.root)
        tree = repository_of(event.cwd) or root
        linked = tree != root and shared_folder(tree) == shared_folder(root)
        if event.in_subagent:
            # What it did in the session's own work tree is judged when its parent stops.
            if linked:
                return self._stop_elsewhere(session, tree)
            return HookReply()
        if any(map(permits_in, event.scheduled)):
            session.doubts_prompts = True
        if event.background_tasks or linked:
            session.idle = ""
            sessions.save(self._file, session)
        if event.background_tasks:
            tasks = count(event.background_tasks, "background task")
            return HookReply(f"NOT VERIFIED. The work is not over, with {tasks} still running.")
        if linked:
            return self._stop_elsewhere(session, tree)
        reply = self._check(session, self._file)
        nested = nested_work_trees(root)
        if nested:
            names = ", ".join(one.relative_to(root).as_posix() for one in nested)
            reply = reply.noting(f"This says nothing of other work trees: {names}")
        if tree != root:
            elsewhere = f"The agent is in another repository, {event.cwd}, which is NOT "
            elsewhere += f"VERIFIED. In {root}:"
            return replace(reply, notice=f"{elsewhere}\n{reply.notice}")
        return reply

    def _stop_elsewhere(self, home: Session, tree: Path) -> HookReply:
        """Judge another work tree of the repository, against a baseline of its own."""
        file = sessions.file_of(self._tool, self._event.session, str(tree))
        session = sessions.load(file)
        if session is None:
            try:
                session, _ = self._in_child("enter", home, file)
            except Fault as fault:
                raise Fault(f"The work tree {tree} cannot be checked. {fault}") from None
        if session.prompted != home.prompted:
            session.begin_turn(home.goal, home.prompted)
        session.editable = list(home.editable)
        session.approval = home.approval
        reply = self._check(session, file)
        home.editable = (sessions.load(file) or session).editable  # A pass uses them up.
        if not reply.feedback and not self._event.in_subagent:
            home.approval = ""
        sessions.save(self._file, home)
        return reply.noting(f"This is about the work tree {tree}, and no other.")

    def _check(self, session: Session, file: Path) -> HookReply:
        now = stamp(versions(session.watch))
        reply = self._unchanged(session, now)
        if reply is None:
            session, reply = self._judged(session, file)
            now = stamp(versions(session.watch))
        session.head = head_of(session.root)
        session.idle = ""
        if not reply.feedback:
            session.idle = now
            session.approval = ""
        sessions.save(file, session)
        return reply

    def _unchanged(self, session: Session, now: str) -> HookReply | None:
        if session.running or wiring(self._tool, session.wiring) != session.wiring:
            return None
        if now == session.passed:
            return HookReply("No file has changed since the last pass.")
        if now == session.untouched:
            return HookReply("No file has changed in this session, so nothing was checked.")
        return None

    def _judged(self, session: Session, file: Path) -> tuple[Session, HookReply]:
        event = short_digest(self._event)
        # With the hook installed twice, one stop must still be one cycle.
        if session.last:
            last_event, answered_at, last_reply = session.last
            if last_event == event and answered_at > self._began:
                return session, HookReply(*last_reply)
        try:
            session, reply = self._in_child("stop", session, file)
        except Fault as fault:
            session.running = False
            session.passed = ""
            session.may_block = False
            session.unverified = None
            reply = HookReply(f"NOT VERIFIED. {fault}")
        session.last = [event, time.time(), astuple(reply)]
        return session, reply

    def _settings(self, session: Session | None) -> HookReply:
        if session is None or wiring(self._tool, session.wiring) == session.wiring:
            return HookReply()
        why = "This change could turn off the checks, so it waits for the next session."
        return HookReply(why, why)

    def _in_child(
        self, step: str, session: Session | None, file: Path
    ) -> tuple[Session, HookReply]:
        """Have `judging` take a step. The session that it gives back is kept in `file`."""
        job = [
            step,
            self._tool.name,
            self._event,
            self._store,
            str(file),
            session and vars(session),
        ]
        with tempfile.TemporaryDirectory(dir=self._file.parent) as folder:
            asked = Path(folder, "job")
            answered = Path(folder, "answer")
            log = Path(folder, "log")
            asked.write_text(json.dumps(job))
            status = self._wait_for(["-Pm", f"{__package__}.judging", asked, answered], log)
            if not answered.exists():
                printed = tail(log.read_text(errors="replace").strip(), 1_000)
                raise Fault(f"The check ended with status {status}, and no result.\n{printed}")
            answer = json.loads(answered.read_bytes())
        if isinstance(answer, str):
            raise Fault(answer)
        fields, reply = answer
        session = Session(**fields)
        sessions.save(file, session)
        return session, HookReply(*reply)

    def _wait_for(self, arguments: list[str | Path], log: Path) -> int:
        with log.open("wb") as output:
            child = subprocess.Popen(
                [sys.executable, *arguments], stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        try:
            with end_with_us(child.pid, "TERM"):
                return child.wait(self._began + TIME_LIMIT - time.time())
        except subprocess.TimeoutExpired:
            raise Fault(f"The check did not end in {TIME_LIMIT:,} seconds.") from None
        finally:
            child.terminate()  # It then ends the commands that it has started.
            try:
                child.wait(_GRACE)
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()
