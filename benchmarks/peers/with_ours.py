"""This checkout, with default options and the contract passed as text."""

from job import GOAL, Job

from liminate_invariant import run


async def solve(job: Job):
    async def agent(task):
        return job.answer()

    async def probe():
        return job.reading

    result = await run(job.contract, agent, GOAL, dict.fromkeys(job.probes, probe))
    return result.values if result.converged else None
