"""A run's id, tags and times."""

import uuid
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent

pytestmark = pytest.mark.anyio
CAP = "forbid amount is above 100"


async def slow(task):
    await anyio.sleep(0.02)
    return {"amount": 150 if task.cycle == 1 else 80}


async def test_a_resumed_run_keeps_its_start_and_adds_to_its_time_and_tags():
    before = datetime.now(UTC)
    first = await invariant.run(CAP, slow, max_cycles=1, tags={"prompt": "v7"}, run_id=17)
    assert before <= first.started_at <= datetime.now(UTC)
    last = await invariant.resume(first.checkpoint, slow, more_cycles=1, tags={"by": "hand"})
    assert (last.run_id, last.started_at) == ("17", first.started_at)
    assert (first.tags, last.tags) == ({"prompt": "v7"}, {"prompt": "v7", "by": "hand"})
    assert 0.015 < first.duration < last.duration - 0.015
    with pytest.raises(invariant.CheckpointError, match="id is '17'"):
        await invariant.resume(first.checkpoint, slow, run_id="other")


async def test_jobs_add_their_tags_to_those_of_the_batch():
    name = uuid.uuid4()
    job = invariant.Job(CAP, slow, tags={"a": "job", "b": "job"}, run_id=name)
    async with invariant.run_many([job], tags={"b": "all", "c": "all"}) as results:
        [done] = [done.result async for done in results]
    assert (done.run_id, done.tags) == (str(name), {"a": "job", "b": "job", "c": "all"})
    with pytest.raises(invariant.OptionError, match="each Job"):
        invariant.run_many([job], run_id="one")


@pytest.mark.parametrize(
    "options",
    [
        *({"run_id": bad} for bad in ("", " ", "a\nb", "x" * 129, True, 1.5)),
        *({"tags": bad} for bad in (["a"], {"a": 1}, {1: "a"}, {"a": "\0"}, {"a": "\ud800"})),
    ],
    ids=ascii,
)
async def test_bad_labels_are_refused(options):
    with pytest.raises(invariant.OptionError, match=r"run_id|tag"):
        await invariant.run(CAP, ScriptedAgent({"amount": 1}), **options)


def test_junit_has_the_time_that_a_result_has(cli, tmp_path):
    timed = invariant.run_sync(CAP, slow).model_copy(update={"duration": 1.5})
    (tmp_path / "new.json").write_text(timed.model_dump_json())
    old = Path(__file__).parent.parent / "data" / "format-1" / "result.json"
    for path, seconds in ((tmp_path / "new.json", 1.5), (old, 0)):
        cli("report", path, "--junit", tmp_path / "run.xml")
        root = ElementTree.parse(tmp_path / "run.xml").getroot()
        cases = [float(case.get("time")) for case in root.iter("testcase")]
        assert float(root.get("time")) == sum(cases) == seconds
