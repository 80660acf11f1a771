"""The CLIs that we know."""

from . import opencode
from .base import CodingAgent
from .claude import Claude
from .codex import Codex
from .gemini import Gemini
from .output import Printed, Reader

CODING_AGENTS: dict[str, CodingAgent] = {one.name: one for one in (Claude(), Codex(), Gemini())}


def reader_of(printed: Printed) -> Reader | None:
    """The function that reads an output ending in this object. None if no known CLI printed it."""
    for agent in CODING_AGENTS.values():
        reader = agent.reader(printed)
        if reader:
            return reader
    return opencode.reader(printed)
