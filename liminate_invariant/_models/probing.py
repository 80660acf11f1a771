"""The error for a probe that measured nothing, and the command output that it quotes."""

from .._support.processes import Finished
from .._support.text import tail, uncoloured
from .errors import InvariantError

MAX_VALUE_BYTES = 32_000_000
MAX_DETAIL = 3_000


class ProbeError(InvariantError):
    """Nothing was measured, so there is neither a pass nor a fail."""


class OutputTooLarge(ProbeError):
    """A command wrote more than a probe reads, which is not held against the agent."""


def ending(finished: Finished) -> str:
    """How a command ended, and the last of what it printed."""
    code = finished.returncode
    if code < 0:
        how = f"was ended by signal {-code}"
    else:
        how = f"exited with status {code}"
    streams = [text for text in (finished.stdout.strip(), finished.stderr.strip()) if text]
    tails = [tail(uncoloured(text), MAX_DETAIL // len(streams)) for text in streams]
    return "\n".join([f"The command {how}.", *tails])
