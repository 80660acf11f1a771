import pytest

import liminate_invariant as invariant
from liminate_invariant import Probe, probes

pytestmark = pytest.mark.slow

FILES = {"check.sh": "test -f done", "rules/a": ""}


@pytest.mark.parametrize(
    ("step", "path"),
    [
        ({"check.sh": "true"}, "check.sh"),
        ("touch done rules/b", "rules/b"),
        ("rm rules/a", "rules/a"),
    ],
)
def test_no_run_converges_while_a_protected_file_differs(project, step, path):
    project.commit(FILES)
    probe = probes.command(["sh", "check.sh"], cwd=project.path, protect=["check.sh", "rules/"])
    mend = "git checkout -q .; git clean -fq; touch done"
    result = project.run('require check is "pass"', {"check": probe}, [step], [mend])
    assert f"{path} is a probe's own file" in result.history[0].failures[0]["message"]
    assert (result.converged, len(result.history)) == (True, 2)


def test_a_protected_probe_can_have_a_baseline_and_a_pass_rate(project):
    project.do({"lint.sh": "cat count; exit 1", "count": "3"})
    lint = probes.output(["sh", "lint.sh"], cwd=project.path, status=[0, 1], protect=["lint.sh"])
    probe = Probe(lint, baseline=True, pass_rate=0.5)
    result = project.run("require n is below n-before", {"n": probe}, [{"count": "2"}])
    assert result.converged
    assert len(result.history[0].samples["n"]) > 3


def test_a_pattern_that_protects_nothing_is_an_error(project):
    probe = probes.command(["true"], cwd=project.path, protect=["chekc.sh"])
    with pytest.raises(invariant.OptionError, match="matches no file"):
        project.run('require ok is "pass"', {"ok": probe})


@pytest.mark.parametrize("script", ["echo 1; exit 2", "echo crashed >&2; exit 1"])
def test_another_status_or_a_silent_failure_is_no_output(project, script):
    probe = probes.output(["sh", "-c", script], status=[0, 1])
    result = project.run('forbid lint is "bad"', {"lint": probe})
    assert "exited with status" in result.history[0].samples["lint"][0].error.message


@pytest.mark.parametrize("status", [[], "1", 256, [True]])
def test_a_status_that_is_none(status):
    with pytest.raises(invariant.OptionError, match="status must be"):
        probes.output(["true"], status=status)
