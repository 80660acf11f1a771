"""The plugin's options, from the command line or else from pytest's configuration file."""

from pathlib import Path
from typing import NamedTuple

import pytest

_RATIO = "must be a ratio from 0 to 1, such as 0.9"
_OPTIONS = {
    "invariant_cov": ("SPEC", "A CoverageTracker as MODULE:NAME, or a resolver request's file."),
    "invariant_cov_fail_under": (
        "RATIO",
        "Fail under this share of obligations, from 0 to 1, or on any FAIL record.",
    ),
    "invariant_cov_save": ("FILE", "Write this session's resolver request."),
}


class OptionValue(NamedTuple):
    name: str
    """The option as the user spelled it."""
    text: str
    folder: Path
    """Where a relative path in it starts."""

    @property
    def path(self) -> Path:
        # A shell leaves the tilde of `--option=~/file` alone.
        if self.text.startswith("~/"):
            return self.folder / Path.home() / self.text.removeprefix("~/")
        return self.folder / self.text


class PluginSettings(NamedTuple):
    spec: OptionValue
    fail_under: float | None
    save: OptionValue | None
    measure: bool


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("invariant-cov", "coverage of agent invariants")
    for key, (metavar, text) in _OPTIONS.items():
        group.addoption(_flag(key), action="append", metavar=metavar, help=text)
        # A `[tool.pytest]` table keeps TOML's types, and refuses a number where text is declared.
        if metavar == "RATIO" and pytest.version_tuple[:2] >= (9, 0):
            parser.addini(key, text, type="float", default=None)
        else:
            parser.addini(key, text, default=None)
    group.addoption(
        "--no-invariant-cov",
        action="store_true",
        help="Keep the invariant_tracker fixture, but measure nothing.",
    )


def read_settings(config: pytest.Config) -> PluginSettings | None:
    """None if the plugin is not asked for."""
    spec = _value_of(config, "invariant_cov")
    threshold = _value_of(config, "invariant_cov_fail_under")
    save = _value_of(config, "invariant_cov_save")
    measure = not config.getoption("no_invariant_cov")
    if spec is not None:
        fail_under = _ratio(threshold) if threshold else None
        return PluginSettings(spec, fail_under, save, measure)
    stray = threshold or save
    if measure and stray:
        raise pytest.UsageError(f"{stray.name} needs --invariant-cov=SPEC, or invariant_cov.")
    return None


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _value_of(config: pytest.Config, key: str) -> OptionValue | None:
    name = _flag(key)
    typed = config.getoption(key) or [None]
    folder = config.invocation_params.dir
    # With pytest-cov such flags add up, so keeping only the last would drop a gate unnoticed.
    if key == "invariant_cov" and len(set(typed)) > 1:
        raise pytest.UsageError(f"{name} takes one tracker. Run pytest once for each.")
    value = typed[-1]
    if value is None:
        name = key
        if config.inipath:
            folder = config.inipath.parent
        try:
            value = config.getini(key)
        except (TypeError, ValueError, pytest.UsageError) as error:
            demand = _RATIO if _OPTIONS[key][0] == "RATIO" else "must be text"
            raise pytest.UsageError(f"{key} {demand}: {error}") from None
    if value == "":  # As from a variable that CI has not set, which must not switch the gate off.
        raise pytest.UsageError(f"{name} is empty.")
    if value is None:
        return None
    return OptionValue(name, str(value), folder)


def _ratio(given: OptionValue) -> float:
    try:
        ratio = float(given.text)
        if 0 <= ratio <= 1:
            return ratio
    except ValueError:
        pass
    raise pytest.UsageError(f"{given.name} {_RATIO}, not {given.text!r}.")
