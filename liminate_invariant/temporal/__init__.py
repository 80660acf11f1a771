"""Runs the loop as a Temporal workflow, so that a run outlives any one process."""

from .._models.errors import missing_extra

try:
    import temporalio  # noqa: F401
except ImportError as error:
    raise missing_extra("temporal", "liminate_invariant.temporal") from error

from ._client import Run, resume, start
from ._wire import Progress
from ._worker import worker
from ._workflow import InvariantWorkflow

__all__ = ["InvariantWorkflow", "Progress", "Run", "resume", "start", "worker"]
