"""Lays the flags that describe probes over the settings' `[probes.NAME]` tables."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._models.errors import InputError, did_you_mean
from .._models.values import normalize_key
from .._settings.commands import split_pair
from .._settings.model import Settings
from .._settings.probes import KINDS, ProbeTable
from .options.common import ARGUMENTS
from .options.policy import flag_for
from .options.run import ProbeFlags


def _variable(text: str) -> dict[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise InputError(f"--probe-env takes NAME=VAR=VALUE, and {text!r} is no VAR=VALUE.")
    return {name: value}


def _item(text: str) -> list[str]:
    return [text]


_KIND_FLAGS = {
    "probe": ("command", "command", "CMD"),
    "probe_output": ("output", "command", "CMD"),
    "probe_json": ("json", "command", "CMD"),
    "probe_junit": ("junit", "command", "CMD"),
    "probe_suite": ("suite", "command", "CMD"),
    "probe_changes": ("changes", "allow", "PATTERN"),
    "probe_http": ("http", "url", "URL"),
    "probe_python": ("python", "function", "MODULE:NAME"),
}
"""The flags that make a probe: its kind, the key that gets the value, and the value's form."""
_KEY_FLAGS: dict[str, tuple[str, str | None, Callable[[str], Any]]] = {
    "pending_status": ("pending", "CODE", int),
    "junit_report": ("report", "FILE", str),
    "samples": ("samples", "N", int),
    "probe_timeout": ("timeout", "SECONDS", float),
    "independent": ("independent", None, lambda _: True),
    "after": ("after", "OTHER", _item),
    "baseline": ("baseline", None, lambda _: True),
    "pass_rate": ("pass_rate", "RATE", float),
    "confidence": ("confidence", "LEVEL", float),
    "accept_status": ("status", "CODE", int),
    "probe_env": ("env", "VAR=VALUE", _variable),
    "protect": ("protect", "PATTERN", _item),
    "suite_source": ("source", "PATTERN", _item),
    "hidden_tests": ("hidden", "FOLDER", lambda folder: Path(folder).absolute()),
    "quarantine": ("quarantine", "TEST", _item),
    "allow": ("allow", "PATTERN", _item),
}
"""The flags that set a probe's key: the key, the value's form, and its reader. Lists add up."""
_ONLY_ONE = {"pending": "pending status", "hidden": "folder of hidden tests"}


def with_probe_flags(config: Settings, flags: ProbeFlags) -> Settings:
    tables = dict(config.probes)
    typed = set()
    for name, table in _typed_probes(flags):
        if normalize_key(name) in typed:
            raise InputError(f"two probes are named {name!r}.")
        typed.add(normalize_key(name))
        # It takes the place of the settings' probe, and keeps how that is sampled.
        name = _spelling(name, tables) or name
        sampling = tables[name].common() if name in tables else {}
        tables[name] = table.model_copy(update=sampling)
    for field, (key, form, read) in _KEY_FLAGS.items():
        flag = flag_for(field)
        for argument in getattr(flags, field) or ():
            if form:
                name, text = split_pair(flag, f"NAME={form}", argument)
            else:
                name, text = argument, ""
            known = _owner(flag, key, name, tables)
            tables[known] = _with_key(tables[known], f"{flag} {name}", key, read, text)
    config = config.model_copy(update={"probes": tables})
    for test in flags.editable or ():
        config = for_every_probe(config, "editable", [test])
    if flags.base is not None:
        config = for_every_probe(config, "base", flags.base)
    return config


def for_every_probe(config: Settings, key: str, value: Any) -> Settings:
    """As the flag of this name: it sets the key of each probe that has one."""
    flag = flag_for(key)
    changed = {}
    for name, table in config.probes.items():
        if key in type(table).model_fields:
            changed[name] = table.with_flag(flag, key, _added(table, key, value))
    if not changed:
        raise InputError(f"{flag} needs a {_makers(key)}.")
    return config.model_copy(update={"probes": config.probes | changed})


def _typed_probes(flags: ProbeFlags) -> Iterator[tuple[str, ProbeTable]]:
    """In the order in which they were typed."""
    found = []
    for field in _KIND_FLAGS:
        found += [(given, field) for given in getattr(flags, field) or ()]
    found.sort(key=lambda pair: _position_of(pair[0]))
    for given, field in found:
        kind, key, form = _KIND_FLAGS[field]
        flag = flag_for(field)
        if kind == "changes" and given.strip() and "=" not in given:
            name, keys = given.strip(), {}
        else:
            name, value = split_pair(flag, f"NAME={form}", given)
            keys = {key: value}
        table = KINDS[kind].model_validate(keys)
        yield name, table.with_flag(f"{flag} {name}", "kind", kind)


def _position_of(value: str) -> int:
    """Where a flag's value stands on the command line, as a word of its own or after an =."""
    for position, word in enumerate(ARGUMENTS.get(())):
        if value in (word, word.partition("=")[2]):
            return position
    return 0


def _spelling(name: str, tables: dict[str, ProbeTable]) -> str | None:
    for known in tables:
        if normalize_key(known) == normalize_key(name):
            return known
    return None


def _owner(flag: str, key: str, name: str, tables: dict[str, ProbeTable]) -> str:
    """The probe whose key a flag sets."""
    known = _spelling(name, tables)
    if known is not None and key in type(tables[known]).model_fields:
        return known
    if key in ProbeTable.model_fields:
        raise InputError(f"{flag}: there is no probe named {name!r}.{did_you_mean(name, tables)}")
    raise InputError(f"{flag}: no {_makers(key)} is named {name!r}.")


def _makers(key: str) -> str:
    """The flags that make a probe with this key."""
    flags = []
    for field, (kind, _, _) in _KIND_FLAGS.items():
        if key in KINDS[kind].model_fields:
            flags.append(flag_for(field))
    return " or ".join(flags)


def _with_key(
    table: ProbeTable, label: str, key: str, read: Callable[[str], Any], text: str
) -> ProbeTable:
    try:
        value = read(text)
    except InputError:
        raise
    except ValueError:
        wanted = "a whole number" if read is int else "a number"
        raise InputError(f"{label}: {text!r} is not {wanted}.") from None
    if key in _ONLY_ONE and table.flag_of(key) and getattr(table, key) != value:
        raise InputError(f"{label}: a probe has only one {_ONLY_ONE[key]}.")
    return table.with_flag(label, key, _added(table, key, value))


def _added(table: ProbeTable, key: str, value: Any) -> Any:
    old = getattr(table, key)
    if key == "status":
        statuses = old if isinstance(old, list) else [old]
        return [*statuses, value]
    if isinstance(value, dict):
        return (old or {}) | value
    if isinstance(value, list):
        return [*(old or ()), *value]
    return value
