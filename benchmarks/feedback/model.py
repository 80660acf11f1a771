"""Asks the model, and keeps each reply on disk so that a benchmark can be stopped and resumed."""

import hashlib
import json

import openai

from liminate_invariant import Kind
from tools.install import ROOT

TEMPERATURE = 0.7
MAX_TOKENS = 100

Messages = list[dict[str, str]]


def schema_of(wanted: dict[str, Kind]) -> dict:
    fields = {name: kind.json_schema() for name, kind in wanted.items()}
    return {"type": "object", "properties": fields, "required": list(fields)}


class Model:
    def __init__(self, client: openai.AsyncOpenAI, size: str) -> None:
        self._client = client
        self._size = size
        self._folder = ROOT / "replies" / size
        self._folder.mkdir(parents=True, exist_ok=True)

    async def ask(
        self, messages: Messages, wanted: dict[str, Kind], seed: int, slot: int
    ) -> tuple[str, dict[str, int]]:
        """The reply and its usage. Unless it is cut off, it has the wanted values or declines."""
        either = {"anyOf": [schema_of(wanted), schema_of({"declined": Kind("text")})]}
        request = {
            "model": self._size,
            "messages": messages,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "a", "schema": either},
            },
            "temperature": TEMPERATURE,
            "max_tokens": MAX_TOKENS,
            "seed": seed,
        }
        file = self._folder / hashlib.sha256(json.dumps(request).encode()).hexdigest()
        if not file.exists():
            # A task keeps to one slot, which then holds the start of its prompt already.
            done = await self._client.chat.completions.create(
                **request, extra_body={"id_slot": slot}
            )
            usage = done.usage.model_dump(include={"prompt_tokens", "completion_tokens"})
            draft = file.with_suffix(f".{slot}")
            reply = done.choices[0].message.content or ""
            draft.write_text(json.dumps([reply, usage]), "utf-8")
            draft.replace(file)
        return tuple(json.loads(file.read_bytes()))
