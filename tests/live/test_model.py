import pytest


@pytest.mark.anyio
async def test_the_converted_model_makes_sense(client):
    # The other tests hold for any reply, so they would pass on scrambled weights too.
    asked = [{"role": "user", "content": "What is the capital of France?"}]
    reply = await client.chat.completions.create(
        model="smollm2", messages=asked, max_tokens=12, temperature=0
    )
    assert "Paris" in reply.choices[0].message.content
