"""PyPI's liminate-invariant 0.1.1, as its description shows it. It has no async form."""

import sys
from pathlib import Path

from job import Job

import liminate_invariant as invariant

if not Path(invariant.__file__).is_relative_to(sys.prefix):
    sys.exit(f"{invariant.__file__} shadows 0.1.1.")


async def solve(job: Job):
    seen = {}  # Its result does not hold the values.

    def agent(task):
        answer = job.answer()
        seen.update(answer)
        return invariant.AgentResponse(claims=answer)

    def probe(name):
        return lambda: seen.setdefault(name, job.reading)

    result = invariant.run(job.contract, agent, probes={name: probe(name) for name in job.probes})
    return seen if result.converged else None
