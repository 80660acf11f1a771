import pytest

from liminate_invariant._models.errors import InputError
from liminate_invariant._settings.files import read_json_object, read_lines, read_text


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "v.json").write_bytes('{\r\n\t"name": "Zoë"\r\n}\r\n'.encode(encoding))
    assert read_json_object(path) == {"name": "Zoë"}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "is empty"),
        (b"[1]", "holds a list"),
        (b'{\n"a": "Zo\xeb"}', "not UTF-8 .* on line 2"),
        (b'{"a": 1, "a": 2}', 'at a: The key "a" is repeated'),
        (b'{"a": NaN}', "NaN is not JSON"),
        (b'{"a": 1,}', "no comma after the last item"),
        pytest.param(b"[" * 200_000, "nested too deeply", id="deep"),
        pytest.param(b'{"a": ' + b"9" * 5_000 + b"}", "too large", id="huge"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, data, cause):
    (path := tmp_path / "v.json").write_bytes(data)
    with pytest.raises(InputError, match=rf"v\.json.*{cause}"):
        read_json_object(path)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("a\nKöln".encode("cp1252"), "line 2 is not UTF-8"),
        (b"\xef\xbb\xbfa\n\xf6", "line 2 is not UTF-8"),
        ("a\nb".encode("utf-16")[:-1], "line 2 is not UTF-16"),
        (b"a\n" + "b".encode("utf-16-le"), "line 2 holds a NUL"),
        ("“red”".encode("utf-16-le"), "line 1 holds a NUL"),
    ],
    ids=["code page", "after a mark", "cut short", "appended", "unmarked"],
)
def test_text_that_would_be_misread_is_refused(tmp_path, data, cause):
    (path := tmp_path / "given.txt").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_text(path)


def test_lines_of_broken_utf16_are_refused(tmp_path):
    (path := tmp_path / "jobs.jsonl").write_bytes("{}\n{}".encode("utf-16")[:-1])
    with pytest.raises(InputError, match=r"jobs\.jsonl: it is not all UTF-16"):
        list(read_lines(path))
