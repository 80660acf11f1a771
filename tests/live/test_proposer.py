"""What holds for `NarratiaReference`, whatever the model says."""

from collections import Counter

import pytest

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent

pytestmark = pytest.mark.anyio

CAP = "require amount is not above 100"
CONTRACT = f'{CAP}\nforbid region is "cn"'
# Left alone, so small a model seldom gets past the gate's first check. With this, the later
# checks are reached too: it still chooses the guard, the verb, the comparison and the number.
GRAMMAR = r"""
root ::= "when region is \"" [a-z]{2} "\"\n  " ("require" | "forbid") " amount is " limit
limit ::= ("above" | "below") " " [1-9] [0-9]{0,2}
"""


class Recorded(invariant.NarratiaReference):
    def __init__(self, complete):
        super().__init__(complete)
        self.proposals = []

    async def generalize(self, *arguments):
        found = await super().generalize(*arguments)
        self.proposals += found
        return found


@pytest.mark.parametrize("steering", [{}, {"grammar": GRAMMAR}], ids=["free", "in a grammar"])
async def test_every_proposal_ends_admitted_or_recorded(client, wire, steering):
    async def complete(prompt):
        reply = await client.chat.completions.create(
            model="smollm2",
            messages=[{"role": "user", "content": prompt}],
            max_tokens=24,
            temperature=0,
            extra_body=steering,
        )
        return reply.choices[0].message.content

    proposer = Recorded(complete)
    agent = ScriptedAgent(*({"amount": amount, "region": "eu"} for amount in (150, 140, 130)))
    result = await invariant.run(CONTRACT, agent, narratia=proposer, max_cycles=3)

    assert wire
    assert proposer.proposals or not steering
    decisions = [*result.admitted_proposals, *result.rejected_proposals]
    assert Counter(decision.proposal for decision in decisions) == Counter(proposer.proposals)
    assert all(decision.message for decision in result.rejected_proposals)
    assert result.new_handlers == [decision.handler for decision in result.admitted_proposals]
    assert [claim.name for claim in result.claims if claim.handler] == result.new_handlers
    # No proposal can excuse the amount.
    assert result.contract == CONTRACT
    assert CAP in [claim.name for claim in result.escalated]
