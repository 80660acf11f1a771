"""A model that streams may report no usage, and a budget then has nothing to count."""

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

import liminate_invariant as invariant
from liminate_adapters.langchain import from_runnable

CAP = "require amount is not above 100"


class StreamingModel(BaseChatModel):
    """Streams an amount that is too high. The usage, if any, comes in a last chunk."""

    usage: dict | None = None
    calls: int = 0

    @property
    def _llm_type(self):
        return "streaming"

    def _stream(self, messages, stop=None, run_manager=None, **_):
        self.calls += 1
        for text in '{"amount": ', str(200 + self.calls), "}":
            yield ChatGenerationChunk(message=AIMessageChunk(text))
        yield ChatGenerationChunk(message=AIMessageChunk("", usage_metadata=self.usage))

    def _generate(self, messages, stop=None, run_manager=None, **_):
        return generate_from_stream(self._stream(messages))


@pytest.mark.parametrize("budget", [1, 1000])
def test_a_stream_without_usage_is_asked_once(budget):
    model = StreamingModel()
    result = invariant.run_sync(CAP, from_runnable(model), token_budget=budget)
    assert (model.calls, result.claims[0].cause) == (1, "out_of_tokens")
    assert "token_budget cannot be counted" in result.error.message


def test_a_stream_with_usage_is_asked_until_the_budget_is_spent():
    model = StreamingModel(usage={"input_tokens": 7, "output_tokens": 3, "total_tokens": 10})
    result = invariant.run_sync(CAP, from_runnable(model), token_budget=25)
    assert (model.calls, result.claims[0].cause, result.error) == (3, "out_of_tokens", None)
