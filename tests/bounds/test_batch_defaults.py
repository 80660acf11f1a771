from pathlib import Path

import pytest

import liminate_invariant as invariant

DATA = Path(__file__).parents[1] / "data"


@pytest.mark.anyio
async def test_packs_given_as_an_iterator_reach_every_job():
    jobs = [invariant.Job("cite q from doc", lambda task: {"q": "a", "doc": "a"})] * 3
    async with invariant.run_many(jobs, domain_packs=DATA.glob("quotes-pack.json")) as results:
        assert [bool(result) async for result in results] == [True] * 3
