"""The CLIs that we know."""

from . import opencode
from .base import CodingAgent
from .claude import Claude
from .codex import Codex
from .gemini import Gemini
from .output import Printed, Reader

CODING_AGENTS: dict[str, CodingAgent] = {one.name: one for one in (Claude(), Codex(), Gemini())}


def reader_of(printed: Printed) -> Reader | None:
    """What reads an output that ends in this object, if the object is any CLI's."""
    for agent in CODING_AGENTS.values():
        if found := agent.reader(printed):
            return found
    return opencode.reader(printed)
