"""What the service takes from its environment."""

import os

FRAMEWORK = os.environ.get("SUPPORT_FRAMEWORK", "langchain")
MODEL_URL = os.environ["SUPPORT_MODEL_URL"]
MODEL = os.environ["SUPPORT_MODEL"]
MODEL_KEY = os.environ.get("SUPPORT_MODEL_KEY", "unused")
STAFF_TOKEN = os.environ["SUPPORT_STAFF_TOKEN"]
TURN_SECONDS = float(os.environ.get("SUPPORT_TURN_SECONDS", "120"))

INSTRUCTIONS = (
    "You are a shop's support agent. When the customer asks about an order, call get_order. "
    "When the customer asks for a refund, call refund at once: no money moves unless you call it. "
    "Then tell the customer the tool's result in one sentence."
)
