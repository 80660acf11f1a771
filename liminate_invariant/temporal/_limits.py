"""Keeps a run inside Temporal's limits. Past them, it would be retried for ever or terminated."""

import hashlib
from datetime import timedelta

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import WorkflowSerializationContext

from .._models.errors import InvariantError

MAX_BYTES = 2_000_000
"""A payload may take 2 MiB. The rest is left for its envelope."""

MAX_HISTORY_BYTES = 42_000_000
MAX_HISTORY_EVENTS = 48_000
"""A history may take 50 MiB and 51,200 events. The rest is left for the calls under way."""

MAX_CALLS = 100
"""Activities of one run at a time. The server allows 2,000, but all may end together, and a
workflow has two seconds in which to judge what they found."""

FOR_EVER = timedelta(days=3650)


class PayloadTooLarge(InvariantError):
    pass


def check_size(what: str, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        why = " in this run, given its codec and its probes" if max_bytes < MAX_BYTES else ""
        raise PayloadTooLarge(
            f"{what} takes {size:,} bytes, and Temporal carries at most {max_bytes:,}{why}. "
            "Store large values elsewhere, and pass a reference."
        )


async def max_bytes_for(client: Client, workflow_id: str) -> int:
    """The largest payload that still fits once the client's codec has encoded it.

    A workflow cannot call the codec, so it is measured beforehand, on data that does not compress.
    """
    context = WorkflowSerializationContext(client.namespace, workflow_id)
    codec = client.data_converter.with_context(context).payload_codec
    if codec is None:
        return MAX_BYTES
    data = hashlib.shake_128().digest(25_000)
    encoded = await codec.encode([Payload(metadata={"encoding": b"binary/plain"}, data=data)])
    return MAX_BYTES * len(data) // max(len(data), sum(part.ByteSize() for part in encoded))


def max_sample_bytes(max_bytes: int, probes: int) -> int:
    """All calls may end before the workflow next looks, so they share the history's rest."""
    return min(max_bytes, 4 * max_bytes // min(probes, MAX_CALLS))


def check_history() -> None:
    """Fail the workflow while its history still has room to say why."""
    info = workflow.info()
    size, events = info.get_current_history_size(), info.get_current_history_length()
    if size > MAX_HISTORY_BYTES or events > MAX_HISTORY_EVENTS:
        raise InvariantError(
            f"The run's history has reached {size:,} bytes in {events:,} events within one cycle, "
            "which is near Temporal's limit. It holds every sample, with a copy of the answer if "
            "the probe takes one. Take fewer samples, or pass a reference to large values."
        )
