"""A policy file on a terminal: how `check` reads it."""

from typing import Any

from rich.console import Console

from .console import say, show_section


def show_policy(console: Console, report: dict[str, Any]) -> None:
    allowed = ", ".join(report["allow"]) or "none"
    say(console, f"Tools that are allowed without a rule: {allowed}")
    for key in ("session_timeout", "approval_timeout"):
        if report[key] is not None:
            say(console, f"{key}: {report[key]:g} s")
    for name, tool in report["tools"].items():
        show_section(console, name, _lines(tool) or ["no rule"])
    for name, tool in report["tools"].items():
        show_section(console, f"No call of {name} can satisfy these rules", tool["conflict"])


def _lines(tool: dict[str, Any]) -> list[str]:
    lines = [f"rule: {claim}" for claim in tool["rules"]]
    for name, fact in tool["facts"].items():
        filled = [f"{parameter}={argument}" for parameter, argument in fact["arguments"].items()]
        kind = "hidden fact" if fact["hidden"] else "fact"
        lines.append(f"{kind}: {name} is {fact['tool']}({', '.join(filled)})")
    lines += [f"limit: {limit}" for limit in tool["limits"]]
    lines += [f"order: {after}" for after in tool["after"]]
    if tool["approve_if"]:
        lines.append(f"needs approval if: {tool['approve_if']}")
    if isinstance(tool["failed_if"], dict):
        lines.append(f"failed if its text has the pattern: {tool['failed_if']['pattern']}")
    elif tool["failed_if"]:
        lines.append(f"failed if: {tool['failed_if']}")
    if tool["repeatable"]:
        lines.append("repeatable")
    if tool["says"]:
        lines.append(f"says: {', '.join(tool['says'])}")
    if tool["arguments"]:
        lines.append(f"arguments that it must have: {', '.join(tool['arguments'])}")
    return lines
