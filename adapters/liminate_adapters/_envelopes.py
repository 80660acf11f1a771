"""Refuses a framework's own message or result, an envelope, in the place of an answer."""

from collections.abc import Mapping
from itertools import chain

# By the start of a class's path. A user's model may derive from `openai.BaseModel`, and a user's
# package may be called `agents`, so those are not matched whole.
_ADAPTERS = {
    "langchain.from_runnable": (
        "langchain_core.agents.",
        "langchain_core.messages.",
        "langchain_core.outputs.",
        "langchain_core.prompt_values.",
        "langchain.agents.",
        "langgraph.",
    ),
    "pydantic_ai.from_agent": ("pydantic_ai.",),
    "openai_agents.from_agent": (
        "agents.items.ModelResponse",
        "agents.items.RunItemBase",
        "agents.result.RunResultBase",
        "agents.run_state.RunState",
    ),
    "openai.from_client": ("openai.types.", "openai.lib."),
}
_OTHERS = ("anthropic.types.", "google.genai.types.", "litellm.types.", "ollama._types.")
_ALL = (*chain.from_iterable(_ADAPTERS.values()), *_OTHERS)


def is_envelope(output: object, paths: tuple[str, ...] = _ALL) -> bool:
    # LangChain has classes of its own for plain values, such as a message's text.
    if isinstance(output, Mapping | str):
        return False
    for kind in type(output).__mro__:
        if f"{kind.__module__}.{kind.__name__}".startswith(paths):
            return True
    return False


def refuse_envelopes(*outputs: object) -> None:
    """Their own fields, such as `type` and `id`, would be judged as the answer.

    It raises, since no feedback to the model can mend the code around it.
    """
    for output in outputs:
        items = output if isinstance(output, list | tuple) else [output]
        for item in items:
            if is_envelope(item):
                raise TypeError(
                    f"The output holds a framework's own {type(item).__name__}, not an answer. "
                    + _advice(item)
                )


def _advice(envelope: object) -> str:
    for adapter, paths in _ADAPTERS.items():
        if is_envelope(envelope, paths):
            return f"Return the text or the values in it, or use liminate_adapters.{adapter}."
    return "Return the text or the values in it."
