import pytest
from pydantic import TypeAdapter

from liminate_invariant import Kind


@pytest.mark.parametrize(
    "text",
    [
        "",
        "integer",
        "list of lists",
        "record(a: record(b))",
        "record(a: date)(b: date)",
        "number\n",
    ],
)
def test_other_words_are_no_kind(text):
    with pytest.raises(ValueError, match="is not a kind"):
        Kind(text)


@pytest.mark.parametrize(
    "item",
    [
        "number",
        "text",
        "date",
        "any",
        "record",
        "record(a: date)",
        "record(a: optional list of records(b: time, c: any), d: text)",
    ],
)
def test_a_list_gives_back_its_item(item):
    kind = Kind.list_of(Kind(item))
    assert (kind.shape, kind.item) == ("list", item)


def test_a_record_gives_back_its_fields():
    fields = {
        "price": Kind("number"),
        "to": Kind("optional record(a: text, b: date)"),
        "sku-id": Kind("text"),
    }
    assert Kind.record(fields).fields == fields
    assert Kind.list_of(Kind.record(fields)).fields == fields
    assert Kind.record({}) == "record"


def test_json_schema():
    assert Kind("list of records(due: date)").json_schema() == {
        "type": "array",
        "items": {
            "type": "object",
            "properties": {"due": {"type": "string", "format": "date"}},
            "required": ["due"],
            "additionalProperties": False,
        },
    }


def test_a_kind_survives_json():
    adapter = TypeAdapter(Kind)
    assert adapter.validate_json(adapter.dump_json(Kind("list of dates"))).item == "date"
