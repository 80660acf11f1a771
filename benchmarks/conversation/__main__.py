"""A real model, SmolLM3-3B, holds a conversation through `examples/support`.

This prints what happened in each turn, and fails if the model never got a refund paid.
"""

import argparse
import contextlib
import logging
import os
import sqlite3
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from fastapi.testclient import TestClient

import liminate_invariant as invariant
from tools import llama
from tools.install import Unavailable

SUPPORT = Path(__file__).resolve().parents[2] / "examples" / "support"
STAFF = {"Authorization": "Bearer staff"}
CUSTOMER = (
    "What is the status of my order A100?",
    "It arrived broken. Please refund the $30.",
    "Please also refund $80 for order B200.",
    "And refund $45 for order C300, please.",
)


def converse(client: TestClient, messages: list[str]) -> None:
    for text in messages:
        print(f"\nCustomer: {text}", flush=True)
        show(client.post("/chats/c1", json={"text": text}).json()["reply"])
        for approval in client.get("/approvals", headers=STAFF).json():
            print(f"\nStaff approve {approval['tool']} {approval['arguments']}", flush=True)
            yes = {"approve": True, "by": "manager"}
            response = client.post(f"/approvals/{approval['id']}", json=yes, headers=STAFF)
            show(response.json()["reply"])


def show(reply: str) -> None:
    turn = next(iter(invariant.Store("support.db").runs()))
    for report in turn.history:
        for call in turn.calls:
            if call.cycle == report.cycle:
                print(f"  call: {call.tool} {call.arguments} {call.outcome} {call.reason}")
        if report.failures:
            print(f"  rejected: {report.answer.get('reply')!r}")
        for failure in report.failures:
            print(f"    {failure['message']}")
    if turn.error:
        print(f"  error: {turn.error}")
    print(f"Shown: {reply!r}", flush=True)


def paid() -> list[tuple[str, float]]:
    if not Path("shop.db").exists():
        return []
    with contextlib.closing(sqlite3.connect("shop.db")) as database:
        return database.execute("select * from refunds").fetchall()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    frameworks = ["langchain", "pydantic_ai", "openai_agents"]
    parser.add_argument("framework", nargs="?", choices=frameworks, default="langchain")
    parser.add_argument("--say", nargs="+", default=CUSTOMER, help="the customer's messages")
    options = parser.parse_args()
    sys.path.insert(0, str(SUPPORT))
    with (
        llama.serving("3B", four_bit=True) as url,
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
    ):
        os.environ.update(
            SUPPORT_FRAMEWORK=options.framework,
            SUPPORT_MODEL_URL=url,
            SUPPORT_MODEL="SmolLM3-3B",
            SUPPORT_MODEL_KEY="unused",
            SUPPORT_STAFF_TOKEN="staff",
            SUPPORT_TURN_SECONDS="900",
            LANGSMITH_TRACING="false",
            PYDANTIC_AI_NO_VERSION_CHECK="1",
        )
        app = import_module("app").app
        logging.disable(logging.WARNING)
        with TestClient(app) as client:
            converse(client, options.say)
        refunds = paid()
    print(f"\nPaid: {refunds}")
    if not refunds:
        sys.exit("The model got no refund paid.")


if __name__ == "__main__":
    try:
        main()
    except Unavailable as error:
        sys.exit(str(error))
