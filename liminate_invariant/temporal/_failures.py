"""Carries our exceptions through Temporal, which knows only their names and their texts."""

from temporalio.exceptions import ApplicationError

from .._models.errors import CheckpointError, ContractError, InvariantError, OptionError
from .._models.store_errors import StoreError

_MAX_MESSAGE = 4_000


def as_failure(error: BaseException, *, retry: bool = False) -> ApplicationError:
    if isinstance(error, ApplicationError):
        return ApplicationError(
            error.message, *error.details, type=error.type, non_retryable=not retry
        )
    details: list[object] = []
    message = str(error)
    if isinstance(error, StoreError):
        details = [error.code]
    elif isinstance(error, ContractError):
        message = error.message
        details = [error.line, error.hint]
    kind = type(error).__name__
    return ApplicationError(message[:_MAX_MESSAGE], *details, type=kind, non_retryable=not retry)


def as_error(failure: ApplicationError, workflow_id: str) -> InvariantError:
    """What `run` would have raised, where it has an exception for that."""
    for kind in (OptionError, CheckpointError, ContractError, StoreError):
        if failure.type == kind.__name__:
            return kind(failure.message, *failure.details)
    return InvariantError(f"The run {workflow_id} failed. {failure}")
