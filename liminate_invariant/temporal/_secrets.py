"""A worker's hidden values and its mask, which reach its workflows without entering a history."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from temporalio.worker import (
    ExecuteWorkflowInput,
    Interceptor,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
)

from .._models.checks import Hidden
from .._models.masks import MaskItems, make_mask
from .._support.masking import Mask
from ._names import find_each
from ._wire import RunRequest


@dataclass(frozen=True, slots=True)
class Secrets:
    hidden: Mapping[str, Hidden] = field(default_factory=dict)
    mask: MaskItems = ()

    def hidden_for(self, request: RunRequest) -> dict[str, Hidden]:
        return find_each("hidden value", self.hidden, request.hidden)

    def mask_items(self, request: RunRequest) -> MaskItems:
        items = list(self.mask)
        for pattern in request.mask:
            if isinstance(pattern, str):
                items.append(pattern)
            else:
                items.append(re.compile(*pattern))
        return items

    def mask_for(self, request: RunRequest) -> Mask | None:
        items = self.mask_items(request)
        return make_mask(items) if items else None


_CURRENT: ContextVar[Secrets] = ContextVar("invariant_worker_secrets")


def current_secrets() -> Secrets:
    """Those of the worker that runs this workflow."""
    return _CURRENT.get(Secrets())


class SecretsInterceptor(Interceptor):
    """Temporal makes a workflow's object itself, so this is how a worker hands it anything."""

    def __init__(self, secrets: Secrets) -> None:
        class Inbound(WorkflowInboundInterceptor):
            async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
                _CURRENT.set(secrets)
                return await super().execute_workflow(input)

        self._inbound = Inbound

    def workflow_interceptor_class(
        self, input: WorkflowInterceptorClassInput
    ) -> type[WorkflowInboundInterceptor]:
        return self._inbound
