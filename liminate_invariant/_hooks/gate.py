"""Decides each event of a session. Whatever goes wrong, the person is told."""

import json
import re
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import astuple, replace
from pathlib import Path

from .._support.files import lock_for
from .._support.signals import end_with_us
from .._support.text import inert, tail
from . import sessions
from .install import wiring
from .sessions import Session, repository_of
from .tools import PROGRAM, TIME_LIMIT, TOOLS, Event, Fault, Reply, Tool, read_event
from .watch import stamp, versions

FEEDBACK_MARK = f"{PROGRAM} has checked your work, and it is not done yet."
"""Begins all feedback. Gemini CLI sends feedback back to us as a prompt."""
_PERMIT = re.compile(r"\s*(?:editable:|--editable[ =])[ \t]*(\S.*)", re.IGNORECASE)
_PERSONS = ("", "user", "sdk")
"""Claude Code names other sources for timers and background tasks, if it names any."""
_LATE = (
    "This session had no baseline, so the files as they are now have become it. "
    "Earlier changes are not checked."
)
_GRACE = 10
_MAX_GOAL = 10_000


def respond(name: str, store: str | None) -> int:
    """Answer the event on standard input."""
    # As an exception, so that the child is stopped too.
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        tool = TOOLS[name]
        reply = _Gate(tool, read_event(tool, sys.stdin.buffer.read()), store).decide()
    except Fault as fault:
        reply = Reply(f"NOT VERIFIED. {fault}")
    except (Exception, KeyboardInterrupt) as error:
        reply = Reply(f"NOT VERIFIED. The hook ended on {error!r}.")
    finally:
        signal.signal(signal.SIGTERM, usual)
    print(replace(reply, notice=inert(reply.notice)).as_json())
    return 0


class _Gate:
    def __init__(self, tool: Tool, event: Event, store: str | None) -> None:
        self._tool, self._event, self._store = tool, event, store
        self._began = time.time()
        self._file = sessions.file_of(tool, event.session)

    def decide(self) -> Reply:
        if self._event.kind == "settings":  # It changes nothing, so it waits for no test run.
            return self._settings(sessions.load(self._file))
        with lock_for(self._file).acquire(timeout=TIME_LIMIT):
            handlers = {"start": self._start, "prompt": self._prompt, "stop": self._stop}
            return handlers[self._event.kind](sessions.load(self._file))

    def _start(self, session: Session | None) -> Reply:
        # Compaction comes in the middle of the agent's work, which must not become the baseline.
        if session or self._event.source == "compact" or self._event.in_subagent:
            return Reply()
        _, reply = self._in_child(None)
        return Reply(_LATE) if self._event.source == "resume" else reply

    def _prompt(self, session: Session | None) -> Reply:
        event, notices = self._event, []
        if FEEDBACK_MARK in event.text or event.in_subagent or event.source not in _PERSONS:
            return Reply()
        if session is None:
            session, _ = self._in_child(None)
            notices.append(_LATE)
        permits = _permits(event.text)
        if permits and session.doubts_prompts and not event.source:
            notices.append("No edit is allowed, as the agent has scheduled a prompt like this one.")
        elif permits:
            session.editable += permits
            notices.append(f"Until the next pass, the agent may edit: {', '.join(permits)}")
        session.goal, session.running, session.said = event.text[:_MAX_GOAL], False, ""
        session.may_block, session.last = True, []
        sessions.save(self._file, session)
        return Reply("\n".join(notices))

    def _stop(self, session: Session | None) -> Reply:
        if session is None:
            raise Fault(
                "This session has no baseline: it could not be taken, or it was deleted. "
                f"Check the work with `{PROGRAM} verify`."
            )
        if any(map(_permits, self._event.scheduled)):
            session.doubts_prompts = True
            sessions.save(self._file, session)
        reply = self._unchanged(session) or self._judged(session)
        if str(repository_of(self._event.cwd) or session.root) != session.root:
            elsewhere = f"The agent is in another repository, {self._event.cwd}, which is NOT "
            elsewhere += f"VERIFIED. In {session.root}:"
            return replace(reply, notice=f"{elsewhere}\n{reply.notice}")
        return reply

    def _unchanged(self, session: Session) -> Reply | None:
        if session.running or wiring(self._tool, Path(session.folder)) != session.wiring:
            return None
        now = stamp(versions(session.watch))
        if now == session.passed:
            return Reply("No file has changed since the last pass.")
        if now == session.untouched:
            return Reply("No file has changed in this session, so nothing was checked.")
        return None

    def _judged(self, session: Session) -> Reply:
        event = list(astuple(self._event))
        # With the hook installed twice, one stop must still be one cycle.
        if session.last and session.last[0] == event and session.last[1] > self._began:
            return Reply(*session.last[2])
        try:
            session, reply = self._in_child(session)
        except Fault as fault:
            session.running, session.passed, session.may_block = False, "", False
            reply = Reply(f"NOT VERIFIED. {fault}")
        session.last = [event, time.time(), astuple(reply)]
        sessions.save(self._file, session)
        return reply

    def _settings(self, session: Session | None) -> Reply:
        if session is None or wiring(self._tool, Path(session.folder)) == session.wiring:
            return Reply()
        why = "This change could turn off the checks, so it waits for the next session."
        return Reply(why, why)

    def _in_child(self, session: Session | None) -> tuple[Session, Reply]:
        """Take the baseline, or with a session judge a stop."""
        job = [self._tool.name, astuple(self._event), self._store, session and vars(session)]
        with tempfile.TemporaryDirectory(dir=self._file.parent) as folder:
            asked, answered, log = (Path(folder, name) for name in ("job", "answer", "log"))
            asked.write_text(json.dumps(job))
            status = self._wait_for(["-Pm", f"{__package__}.judging", asked, answered], log)
            if not answered.exists():
                printed = tail(log.read_text(errors="replace").strip(), 1_000)
                raise Fault(f"The check ended with status {status}, and no result.\n{printed}")
            answer = json.loads(answered.read_bytes())
        if isinstance(answer, str):
            raise Fault(answer)
        sessions.save(self._file, session := Session(**answer[0]))
        return session, Reply(*answer[1])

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


def _permits(prompt: str) -> list[str]:
    """Only from the first lines. What follows may quote the agent, a file or a log."""
    found: list[str] = []
    for line in prompt.strip().splitlines():
        if not (permit := _PERMIT.fullmatch(line)):
            break
        name = permit[1].strip()
        found.append(name[1:-1] if name[0] == name[-1] and name[0] in "'\"`" else name)
    return list(filter(str.strip, found))
