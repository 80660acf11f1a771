import pytest

from liminate_invariant._proxy.refusals import Refusal
from liminate_invariant._proxy.schemas import InputSchema

TEXT = {"type": "string"}
SCHEMA = {"properties": {"to": {"anyOf": [{"type": "array"}, TEXT]}, "body": TEXT}}


def test_json_as_text_is_refused_only_where_the_server_may_parse_it():
    schema = InputSchema(SCHEMA)
    with pytest.raises(Refusal, match="JSON written as text"):
        schema.complete({"to": '["mallory"]'})
    honest = {"to": "ann", "body": '["a"]'}
    assert schema.complete(honest) == (honest, honest)
