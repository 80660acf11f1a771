"""What is too large for Temporal ends in a result or a clear refusal, whatever the codec."""

import base64
import hashlib

import pytest
from cryptography.fernet import Fernet
from pydantic import BaseModel
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.worker import Replayer

from liminate_invariant import PENDING, InvariantError, Probe, Store, temporal
from liminate_invariant.temporal import _limits
from liminate_invariant.testing import ScriptedProbe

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


async def one():
    return 1


def noise(size, seed=""):
    """Text that compresses no more than any printable text does, with characters to be quoted."""
    text = base64.b85encode(hashlib.shake_128(seed.encode()).digest(size))[:size].decode()
    return text.replace("~", '"').replace("|", "\n")


class Notes(BaseModel):
    amount: int
    notes: str


class TestWithACodec:
    @pytest.fixture
    async def client(self, address):
        converter = DataConverter(payload_codec=Encrypting())
        return await Client.connect(address, identity="test", data_converter=converter)

    async def test_a_result_that_fits_only_unencrypted_is_refused(self, serving):
        def agent(task):
            return {"amount": 102 - task.cycle, "notes": noise(1_000_000, str(task.cycle))}

        async with serving(agent) as start:
            with pytest.raises(InvariantError, match=r"compressed, takes 1,[67].* at most 1,4"):
                await (await start(CAP, "agent")).result()

    async def test_such_an_answer_or_sample_is_its_makers_error(self, serving):
        async with serving(wordy, probes={"ci": lambda: "x" * 1_800_000}) as start:
            result = await (await start(CAP, "agent", "1800000")).result()
            assert "The agent's answer takes 1,800," in result.error.message
            result = await (await start(BOTH, "agent", "1", ["ci"])).result()
            assert "The probe's value takes 1,800," in result.claims[1].message

    async def test_such_a_job_is_not_started(self, client):
        with pytest.raises(InvariantError, match=r"The request, compressed, takes 1,[67]"):
            await temporal.start(client, CAP, "agent", noise(2_000_000), task_queue="q")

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


async def test_an_answer_that_fits_a_payload_fits_the_result_the_checkpoint_and_the_store(
    serving, tmp_path
):
    answer, store = {"amount": 1, "notes": noise(1_900_000)}, Store(tmp_path / "runs.db")
    probes = {"ci": Probe(ScriptedProbe(PENDING, "pass"), samples=1)}
    registered = {"outputs": {"notes": Notes}, "checks": {"long": lambda made: bool(made.notes)}}
    async with serving(lambda task: answer, probes=probes, store=store, **registered) as start:
        options = {"output": Notes, "checks": ["long"], "run_id": "large", "recheck_every": 0.01}
        run = await start(BOTH, "agent", probes=["ci"], **options)
        result = await run.result()
    assert (result.converged, result.output) == (True, Notes(**answer))
    assert (await store.result("large")).answer == answer
    store.close()
    began = (await run.handle.fetch_history()).events[0]
    assert began.workflow_execution_started_event_attributes.continued_execution_run_id


async def test_more_probes_than_the_server_takes_at_once(serving):
    probes = {f"p{n}": Probe(one, samples=1, independent=True) for n in range(2_100)}
    contract = "\n".join(f"require {name} is 1" for name in probes)
    async with serving(lambda task: {}, probes=probes) as start:
        result = await (await start(contract, "agent", probes=list(probes))).result()
    assert (result.converged, len(result.passed)) == (True, 2_100)


async def test_more_input_than_one_message_takes(serving):
    probes = {f"p{n}": Probe(lambda answer: 1, samples=1) for n in range(12)}
    contract = "\n".join(f"require {name} is 1" for name in probes)
    async with serving(wordy, probes=probes) as start:
        assert await (await start(f"{CAP}\n{contract}", "agent", "410000", list(probes))).result()
