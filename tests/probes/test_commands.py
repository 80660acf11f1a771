import pytest

from liminate_invariant import probes
from liminate_invariant._agents.calling import measure
from liminate_invariant._core.messages import Measure
from liminate_invariant._models.errors import InvariantError, OptionError

pytestmark = pytest.mark.anyio


def sh(script):
    return ["sh", "-c", script]


@pytest.fixture
def printing(tmp_path):
    def make(data, **options):
        (tmp_path / "out").write_bytes(data)
        return probes.output(["cat", "out"], cwd=tmp_path, **options)

    return make


@pytest.mark.parametrize(
    ("script", "value", "detail"),
    [
        ("true", "pass", "The command exited with status 0."),
        ("echo a; echo b >&2; exit 2", "fail", "The command exited with status 2.\na\nb"),
        ("kill -KILL $$", "fail", "The command was ended by signal 9."),
    ],
)
async def test_command_gives_the_exit_status(script, value, detail):
    reading = await probes.command(sh(script)).fn()
    assert (reading.value, reading.detail) == (value, detail)


async def test_the_detail_is_the_tail_of_the_output():
    reading = await probes.command(sh("seq 300000; exit 1")).fn()
    assert reading.detail.endswith("299999\n300000")
    assert len(reading.detail) < 3_100


@pytest.mark.parametrize("make", [probes.command, probes.output, probes.junit])
async def test_a_command_that_cannot_start_is_an_error_not_a_fail(make, tmp_path):
    (tmp_path / "plain").write_text("true")
    for probe, named in [
        (make([tmp_path / "absent", "{report}"]), "absent"),
        (make([tmp_path / "plain", "{report}"]), "plain"),
        (make(["true", "{report}"], cwd=tmp_path / "nowhere"), "nowhere"),
    ]:
        sample = (await measure(probe, Measure("x", None))).sample
        assert sample.value is None
        assert named in sample.error.message


@pytest.mark.parametrize(
    "data",
    [
        b"red\n",
        b"\xef\xbb\xbf red\r\n",
        b"\x1b[31mred\x1b[0m\n",
        b"\x1b[31mred\x1b(B\x1b[m\n",  # What `tput sgr0` prints on xterm.
        b"\x1b[31mred\x1b[m\x0f\n",  # And on screen and tmux.
        b"\x1b[38:5:1mred\x1b[0m",
        b"\x1b]8;;file:log\x1b\\red\x1b]8;;\x07",
    ],
)
async def test_output_is_the_text_that_a_person_sees(printing, data):
    assert (await printing(data).fn()).value == "red"


async def test_standard_error_is_detail_not_value():
    reading = await probes.output(sh("echo 85; echo slow >&2")).fn()
    assert (reading.value, reading.detail) == ("85", "slow")


async def test_output_as_json(printing):
    assert (await printing(b'{"a": [1]}\n', json=True).fn()).value == {"a": [1]}


@pytest.mark.parametrize(
    ("data", "json", "reason"),
    [
        ("red".encode("utf-16"), False, "not UTF-8"),
        ("red".encode("utf-16-le"), False, "not UTF-8"),
        (b"r\xe9d", False, "not UTF-8"),
        (b"red\x1b", False, "control"),
        (b"|\bred", False, "control"),
        pytest.param(b"red" + b" " * 32_000_000, False, "32,000,000 bytes", id="long"),
        (b"", True, "not valid JSON"),
        (b'{"a": 1}\n{"a": 2}', True, "not valid JSON"),
        (b'{"a": 1, "a": 2}', True, "repeated"),
    ],
)
async def test_output_that_could_be_misread_is_an_error(printing, data, json, reason):
    with pytest.raises(InvariantError, match=reason):
        await printing(data, json=json).fn()


async def test_the_output_of_a_failed_command_is_no_value():
    with pytest.raises(InvariantError, match=r"status 1\.\n100\nbroken"):
        await probes.output(sh("echo 100; echo broken >&2; exit 1")).fn()


@pytest.mark.parametrize("make", [probes.command, probes.output, probes.junit])
def test_options_are_kept_or_refused_at_once(make):
    argv = ["true", "{report}"]
    probe = make(argv, samples=1, timeout=5, independent=True)
    assert (probe.samples, probe.timeout, probe.independent) == (1, 5, True)
    for option, value in {"cwd": 3, "env": {"A": 1}, "samples": 0, "timeout": -1}.items():
        with pytest.raises(OptionError, match=option):
            make(argv, **{option: value})
    with pytest.raises(OptionError, match="list of arguments"):
        make("true {report}")
