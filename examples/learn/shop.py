"""Stores 1,000 runs of a refund agent in runs.jsonl. A script stands in for the model."""

import asyncio
import random
from pathlib import Path

import liminate_invariant as invariant

CONTRACT = Path(__file__).with_name("refund.limn")


def agent_for(price, days):
    """It first refunds the whole price to the card, and then mends what it is told of."""
    answer = {"amount": price, "days": days, "method": "card"}

    async def agent(task):
        for failure in task.failures:
            if failure["status"] == "CHECK_FAILED":
                answer["method"] = "credit"
            else:
                answer["amount"] = 100
        return dict(answer)

    return agent


async def bank_accepts(answer):
    """The bank has a rule that nobody wrote into the contract."""
    if answer["method"] == "card" and answer["days"] > 60:
        return "The bank refused: the payment is too old to refund to a card."
    return True


async def main():
    orders = random.Random(1)
    checks = {"the bank accepts it": bank_accepts}
    with open("runs.jsonl", "w", encoding="utf-8") as file:
        for number in range(1_000):
            agent = agent_for(price=orders.randint(5, 120), days=orders.randint(1, 90))
            result = await invariant.run(CONTRACT, agent, checks=checks, run_id=f"order-{number}")
            print(result.model_dump_json(), file=file)
    print("Stored 1,000 runs in runs.jsonl.")


if __name__ == "__main__":
    asyncio.run(main())
