import jsonschema
import openai as sdk
import pytest

import liminate_invariant as invariant
from liminate_adapters.openai import from_client

CAP = "forbid amount is above 100"


@pytest.fixture
def client(endpoint):
    with sdk.OpenAI(**endpoint.options) as client:
        yield client


def task(**wanted):
    return invariant.AgentTask(contract=CAP, wanted=wanted)


@pytest.mark.anyio
@pytest.mark.parametrize("keep", [False, True])
async def test_a_sync_client_with_a_system_message(client, endpoint, keep):
    endpoint.say('{"amount": 120}')
    endpoint.say('{"amount": 80}')
    system = [{"role": "system", "content": "Be brief."}]
    agent = from_client(client, model="m", keep_conversation=keep, messages=system, temperature=0)
    result = await invariant.run(CAP, agent)
    assert (result.values, result.usage.total_tokens) == ({"amount": 80}, 20)
    last = endpoint.requests[1]
    roles = ["system", *["user", "assistant"] * keep, "user"]
    assert [message["role"] for message in last["messages"]] == roles
    assert (last["model"], last["temperature"]) == ("m", 0)


def test_the_schema_is_that_of_the_wanted_values(client, endpoint):
    endpoint.say("{}")
    from_client(client, model="m")(task(due="date", lines="list of records(price: number)"))
    asked = endpoint.requests[0]["response_format"]["json_schema"]
    valid = jsonschema.Draft202012Validator(asked["schema"]).is_valid
    assert asked["strict"]
    assert valid({"due": "2025-01-01", "lines": [{"price": 1}]})
    assert not valid({"due": "2025-01-01", "lines": [{"price": "1"}]})
    assert not valid({"lines": []})


@pytest.mark.parametrize("kind", ["record", "list of records"])
def test_a_record_without_fields_is_not_strict(client, endpoint, kind):
    endpoint.say("{}")
    from_client(client, model="m")(task(order=kind))
    assert endpoint.requests[0]["response_format"]["json_schema"]["strict"] is False


def test_no_schema_when_nothing_is_wanted_or_it_is_turned_off(client, endpoint):
    endpoint.say("Done.")
    endpoint.say("{}")
    from_client(client, model="m")(task())
    from_client(client, model="m", response_format=None)(task(amount="number"))
    assert ["response_format" in request for request in endpoint.requests] == [False, False]


def test_a_whole_object_in_a_cut_off_reply_does_not_count(client, endpoint):
    endpoint.say('{"amount": 5} No, wait, it is', "length")
    response = from_client(client, model="m")(task(amount="number"))
    assert response.claims == {}
    assert "cut off" in response.problem


def test_a_response_without_choices_or_usage(client, endpoint):
    endpoint.replies.append((200, {"error": {"message": "upstream is busy"}}))
    with pytest.raises(RuntimeError, match="upstream is busy"):
        from_client(client, model="m")(task(amount="number"))


def test_bad_arguments_are_refused(client):
    with pytest.raises(invariant.OptionError, match="not the class OpenAI"):
        from_client(sdk.OpenAI, model="m")
    with pytest.raises(invariant.OptionError, match="stream="):
        from_client(client, model="m", stream=True)
