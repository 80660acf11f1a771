"""`RunStore`: where one run is kept. See `file.py`, `journal.py`, `sql.py` and `workflow.py`."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from .._models.result import InvariantResult


class RunStore(ABC):
    """Keeps a run as its latest result, which holds the state from which it can go on."""

    path: Path | None = None
    """The file that it writes, if it writes one."""
    delivers_answer = False
    """Whether it is the user's only way to the last answer, which is then not masked by default.
    """

    @abstractmethod
    def load(self) -> InvariantResult | None:
        """The run as it was last saved, if it was. This waits for I/O."""

    @abstractmethod
    async def save(self, result: InvariantResult) -> None:
        """Called before the agent is asked, after each cycle, and when the run ends or is stopped.

        Raises:
            StoreError: The run cannot be kept, and so must end.
        """

    @asynccontextmanager
    async def holding(self, first: InvariantResult, *, resuming: bool) -> AsyncIterator[None]:
        """Around the whole run. `first` is the run before its first step."""
        await self.save(first)
        yield
