"""What is too large for Temporal ends in a result or a clear refusal, whatever the codec."""

import base64

import pytest
from cryptography.fernet import Fernet
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.worker import Replayer

from liminate_invariant import InvariantError, Probe, temporal
from liminate_invariant.temporal import _limits

pytestmark = [pytest.mark.anyio, pytest.mark.slow]
CAP = "require amount is not above 100"
BOTH = f'{CAP}\nrequire ci is "pass"'
FERNET = Fernet(base64.urlsafe_b64encode(bytes(32)))


class Encrypting(PayloadCodec):
    """Its output is a third longer than its input."""

    async def encode(self, payloads):
        return [Payload(data=FERNET.encrypt(p.SerializeToString())) for p in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(FERNET.decrypt(p.data)) for p in payloads]


def wordy(task):
    return {"amount": 1, "notes": "x" * int(task.goal)}


class TestWithACodec:
    @pytest.fixture
    async def client(self, address):
        converter = DataConverter(payload_codec=Encrypting())
        return await Client.connect(address, identity="test", data_converter=converter)

    async def test_a_result_that_fits_only_unencrypted_is_refused(self, serving):
        async with serving(wordy) as start:
            assert await (await start(CAP, "agent", "340000")).result()
            with pytest.raises(InvariantError, match=r"result takes 1,8.* at most 1,4"):
                await (await start(CAP, "agent", "600000")).result()

    async def test_such_an_answer_or_sample_is_its_makers_error(self, serving):
        async with serving(wordy, probes={"ci": lambda: "x" * 1_800_000}) as start:
            result = await (await start(CAP, "agent", "1800000")).result()
            assert "The agent's answer takes 1,800," in result.error.message
            result = await (await start(BOTH, "agent", "1", ["ci"])).result()
            assert "The probe's value takes 1,800," in result.claims[1].message

    async def test_such_a_job_is_not_started(self, client):
        with pytest.raises(InvariantError, match="The job takes 1,800,"):
            await temporal.start(client, CAP, "agent", "x" * 1_800_000, task_queue="q")

    async def test_ninety_samples_of_a_long_answer(self, serving):
        async with serving(wordy, probes={"ci": Probe(lambda answer: "pass", samples=90)}) as start:
            result = await (await start(BOTH, "agent", "300000", ["ci"])).result()
        assert (result.converged, result.claims[1].samples) == (True, 90)


async def test_a_cycle_that_would_overfill_the_history_is_refused(serving):
    probe = Probe(lambda answer: "pass", samples=90)
    async with serving(wordy, probes={"ci": probe, "lint": probe}) as start:
        run = await start(f'{BOTH}\nrequire lint is "pass"', "agent", "300000", ["ci", "lint"])
        with pytest.raises(InvariantError, match=r"history has reached 4\d,.*fewer samples"):
            await run.result()


async def test_many_large_samples_at_once_cannot_overfill_it(serving):
    probes = {f"p{n}": Probe(lambda: "x" * 1_900_000, samples=1) for n in range(30)}
    contract = "\n".join(f'require {name} is "pass"' for name in probes)
    async with serving(wordy, probes=probes) as start:
        result = await (await start(contract, "agent", "1", list(probes))).result()
    assert {claim.cause for claim in result.claims} == {"probe_error"}
    assert "at most 266,666" in result.claims[0].message


async def test_a_cycle_with_too_many_events_is_refused_and_replays(serving, monkeypatch):
    monkeypatch.setattr(_limits, "MAX_HISTORY_EVENTS", 50)
    async with serving(wordy, probes={"ci": Probe(lambda: "pass", samples=90)}) as start:
        run = await start(BOTH, "agent", "1", ["ci"])
        with pytest.raises(InvariantError, match=r"bytes in 5\d events"):
            await run.result()
    history = await run.handle.fetch_history()
    await Replayer(workflows=[temporal.InvariantWorkflow]).replay_workflow(history)
