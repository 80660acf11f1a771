"""Describes a policy file as `check` reads it."""

from typing import Any

from .document import Document, Headline, Note, Section, non_empty


def describe_policy_check(data: dict[str, Any]) -> Document:
    """`data` is what `check --json` prints."""
    allowed = ", ".join(data["allow"]) or "none"
    general = [Note("Tools that are allowed without a rule", allowed)]
    for key in ("session_timeout", "approval_timeout"):
        if data[key] is not None:
            general.append(Note(key, text=f"{data[key]:g} s"))
    tools, conflicts = [], []
    for name, tool in data["tools"].items():
        tools.append(Note("", name, points=tuple(_lines(tool)) or ("no rule",)))
        if tool["conflict"]:
            heading = f"No call of {name} can satisfy these rules"
            conflicts.append(Note("", heading, points=tuple(tool["conflict"])))
    sections = non_empty(
        Section("Policy", general),
        Section("Tools", tools, is_whole=True),
        Section("Conflicts", conflicts, "bad", is_whole=True),
    )
    return Document("check", Headline("none", "Policy", ""), sections=sections)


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
