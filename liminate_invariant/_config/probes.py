"""Builds probes from their description in text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .. import probes as ready
from .._models.errors import InputError, OptionError, did_you_mean
from .._models.probe import Probe
from .._models.values import normalize_key
from .lookup import Repeated, load_object, split_command, split_pair


@dataclass(frozen=True)
class ProbeConfig:
    """Each field lists `NAME=VALUE` texts, or bare names for `independent`."""

    probe: Repeated = None
    probe_output: Repeated = None
    probe_json: Repeated = None
    probe_junit: Repeated = None
    junit_report: Repeated = None
    probe_http: Repeated = None
    probe_python: Repeated = None
    pending_status: Repeated = None
    samples: Repeated = None
    probe_timeout: Repeated = None
    independent: Repeated = None
    after: Repeated = None

    def load(self, cwd: Path, typed: Sequence[str] = ()) -> dict[str, Probe]:
        """The probes by name, with commands set to run in `cwd`, in the order of `typed`."""
        names: dict[str, str] = {}
        probes: dict[str, Probe] = {}
        for name, probe in self._declared(cwd):
            if normalize_key(name) in names:
                raise InputError(f"two probes are named {name!r}.")
            names[normalize_key(name)] = name
            probes[name] = probe
        for flag, given, setting in self._settings():
            if (known := names.get(normalize_key(given))) is None:
                near = did_you_mean(given, probes)
                raise InputError(f"{flag}: there is no probe named {given!r}.{near}")
            probes[known] = _build(f"{flag} {given}", Probe, probes[known], **setting)
        for _, name, other in _pairs("--after", "OTHER", self.after):
            if (known := names.get(normalize_key(name))) is None:
                raise InputError(
                    f"--after: there is no probe named {name!r}.{did_you_mean(name, probes)}"
                )
            probes[known] = Probe(probes[known], after=[*probes[known].after, other])
        return dict(sorted(probes.items(), key=lambda pair: self._place(pair[0], typed)))

    def _place(self, name: str, typed: Sequence[str]) -> int:
        kinds = self.probe, self.probe_output, self.probe_json, self.probe_junit, self.probe_python
        own = {t for given in kinds for t in given or () if t.partition("=")[0].strip() == name}
        return next((n for n, word in enumerate(typed) if {word, word.partition("=")[2]} & own), 0)

    @property
    def run_commands(self) -> bool:
        return any((self.probe, self.probe_output, self.probe_json, self.probe_junit))

    def meaning(self) -> dict[str, list[str]]:
        """What was typed, as far as it decides what a pass means."""
        typed = asdict(self) | {"probe_timeout": None}
        return {flag: sorted(given) for flag, given in typed.items() if given}

    def _declared(self, cwd: Path) -> Iterator[tuple[str, Probe]]:
        yield from self._commands(cwd)
        for flag, given in ("--probe-output", self.probe_output), ("--probe-json", self.probe_json):
            for label, name, command in _pairs(flag, "CMD", given):
                argv = split_command(label, command)
                yield name, _build(label, ready.output, argv, json=flag == "--probe-json", cwd=cwd)
        yield from self._junit(cwd)
        for label, name, url in _pairs("--probe-http", "URL", self.probe_http):
            yield name, _build(label, ready.http, url)
        for label, name, reference in _pairs("--probe-python", "MODULE:NAME", self.probe_python):
            yield name, _build(label, Probe, load_object(label, reference))

    def _commands(self, cwd: Path) -> Iterator[tuple[str, Probe]]:
        codes: dict[str, float] = {}
        for label, name, text in _pairs("--pending-status", "CODE", self.pending_status):
            code = _number(label, int, text)
            if codes.setdefault(normalize_key(name), code) != code:
                raise InputError(f"{label}: a probe has only one pending status.")
        for label, name, command in _pairs("--probe", "CMD", self.probe):
            argv, pending = split_command(label, command), codes.pop(normalize_key(name), None)
            yield name, _build(label, ready.command, argv, cwd=cwd, pending=pending)
        if codes:
            raise InputError(f"--pending-status: no --probe is named {min(codes)!r}.")

    def _junit(self, cwd: Path) -> Iterator[tuple[str, Probe]]:
        given = _pairs("--junit-report", "FILE", self.junit_report)
        reports = {normalize_key(name): file for _, name, file in given}
        for label, name, command in _pairs("--probe-junit", "CMD", self.probe_junit):
            report = reports.pop(normalize_key(name), None)
            if report is None and "{report}" not in command:
                raise InputError(
                    f"{label}: say where the XML goes. Put {{report}} in the command, as in "
                    f"'pytest --junitxml={{report}}', or give --junit-report {name}=FILE."
                )
            argv = split_command(label, command)
            yield name, _build(label, ready.junit, argv, report=report, cwd=cwd)
        if reports:
            raise InputError(f"--junit-report: no --probe-junit is named {min(reports)!r}.")

    def _settings(self) -> Iterator[tuple[str, str, dict[str, Any]]]:
        for label, name, text in _pairs("--samples", "N", self.samples):
            yield "--samples", name, {"samples": _number(label, int, text)}
        for label, name, text in _pairs("--probe-timeout", "SECONDS", self.probe_timeout):
            yield "--probe-timeout", name, {"timeout": _number(label, float, text)}
        for name in self.independent or ():
            yield "--independent", name, {"independent": True}


def _pairs(flag: str, form: str, given: Repeated) -> Iterator[tuple[str, str, str]]:
    """For each `NAME=VALUE`: how errors refer to it, the name and the value."""
    for argument in given or ():
        name, value = split_pair(flag, f"NAME={form}", argument)
        yield f"{flag} {name}", name, value


def _build(label: str, make: Callable[..., Probe], *args: Any, **kwargs: Any) -> Probe:
    try:
        return make(*args, **kwargs)
    except OptionError as error:
        raise InputError(f"{label}: {error}") from None


def _number(label: str, kind: Callable[[str], float], text: str) -> float:
    try:
        return kind(text)
    except ValueError:
        wanted = "a whole number" if kind is int else "a number"
        raise InputError(f"{label}: {text!r} is not {wanted}.") from None
