"""Reads the arguments of a call, for the rules that need one of them."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from decimal import Context
from fractions import Fraction
from typing import Any

from .._contract import as_number
from .._models.values import as_mapping, normalize_key, snapshot, why_unreadable, writable
from .._support import numbers
from .._support.digests import short_digest

Arguments = Mapping[str, Any]
# What frameworks hand to a tool besides the model's arguments. It holds clients and their keys.
_CONTEXTS = frozenset(("RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime"))
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_INJECTED = re.compile(r"\b(?:InjectedToolCallId|InjectedState|RunnableConfig)\b")


class BadArgument(Exception):
    """Its text says what is wrong with the argument."""


def signature_from(
    parameters: Iterable[str | inspect.Parameter], returns: object
) -> inspect.Signature:
    """Build a signature for a tool given to `Guard.attach`, with any known defaults and types."""
    by_name = inspect.Parameter.KEYWORD_ONLY
    known = {}
    for parameter in parameters:
        if isinstance(parameter, str):
            with suppress(ValueError):  # A schema may have a name that Python does not allow.
                known[parameter] = inspect.Parameter(parameter, by_name)
        else:
            known[parameter.name] = parameter.replace(kind=by_name)
    return inspect.Signature(list(known.values()), return_annotation=returns)


def changing_parameters(signature: inspect.Signature) -> list[str]:
    """The parameters that LangChain injects with a new value in each call.

    If they were compared, a repeated call would never match the first one.
    """
    changing = []
    for name, parameter in signature.parameters.items():
        if _INJECTED.search(str(parameter.annotation)):
            changing.append(name)
    return changing


def defaults_of(signature: inspect.Signature) -> dict[str, Any]:
    """The default of each parameter that has one, by name."""
    defaults = {}
    for name, parameter in signature.parameters.items():
        if parameter.default is not parameter.empty:
            defaults[name] = parameter.default
    return defaults


def argument_namer(signature: inspect.Signature) -> Callable[[Any, Any], dict[str, Any]]:
    """Gives every argument of a call by its name, defaults and those in `**kwargs` included."""
    kinds = {parameter.kind for parameter in signature.parameters.values()}
    is_plain = kinds <= {inspect.Parameter.POSITIONAL_OR_KEYWORD}
    defaults = defaults_of(signature)
    names = tuple(signature.parameters)
    known = frozenset(names)

    def name_them(args: Any, kwargs: Any) -> dict[str, Any]:
        # Binding would be an eighth of a guarded call's cost, and most calls do not need it.
        if args:
            named = dict(zip(names, args, strict=False), **kwargs)
        else:
            named = dict(kwargs)
        if not (is_plain and len(named) == len(args) + len(kwargs) and known.issuperset(kwargs)):
            return _bound(signature, args, kwargs)
        for name in defaults:
            named.setdefault(name, defaults[name])
        return named

    return name_them


def _bound(signature: inspect.Signature, args: Any, kwargs: Any) -> dict[str, Any]:
    bound = signature.bind_partial(*args, **kwargs)
    bound.apply_defaults()
    named: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            for key, part in value.items():
                named.setdefault(key, part)
        else:
            named[name] = value
    return named


def recorded(arguments: Arguments) -> dict[str, Any]:
    """A copy of the arguments as JSON data, without those that the model did not choose."""
    record = {}
    for name, value in arguments.items():
        is_receiver = name == "self" or (name == "cls" and isinstance(value, type))
        if not is_receiver and type(value).__name__ not in _CONTEXTS:
            record[writable(name)] = snapshot(value)
    return record


def digests_of_opaque(arguments: Arguments, recorded: Arguments) -> dict[str, str]:
    """A digest of each argument that JSON cannot hold, such as bytes, for comparing calls.

    An object with no `__eq__` of its own, such as a connection, gets no digest and so is ignored.
    """
    digests = {}
    for name, copy in recorded.items():
        if isinstance(copy, dict | list) and name in arguments and _has_unreadable(copy):
            value = arguments[name]
            if any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1]):
                digests[name] = short_digest(_ADDRESS.sub("", repr(value)))
    return digests


def _has_unreadable(copy: Any) -> bool:
    if isinstance(copy, dict):
        return why_unreadable(copy) is not None or any(map(_has_unreadable, copy.values()))
    return isinstance(copy, list) and any(map(_has_unreadable, copy))


def argument_of(field: str) -> str:
    """The argument that a field such as `total of order` lies in."""
    return field.rpartition(" of ")[2]


def look_up(arguments: Mapping[Any, Any], field: str) -> Any:
    key = normalize_key(field)
    found = [value for name, value in arguments.items() if normalize_key(str(name)) == key]
    if len(found) == 1:
        return found[0]
    if found:
        raise BadArgument(f"{field} is given twice")
    part, _, whole = field.partition(" of ")
    if not whole:
        raise BadArgument(f"{field} is missing")
    return look_up(as_mapping(look_up(arguments, whole)) or {}, part)


def amount_of(arguments: Arguments, field: str) -> Fraction:
    amount = exact(look_up(arguments, field))
    if amount is None:
        raise BadArgument(f"{field} must be a plain, finite number")
    return amount


def exact(given: Any) -> Fraction | None:
    """A number or a numeral by its digits, so that 0.1 and 0.2 make exactly 0.3."""
    number = as_number(snapshot(given))
    if number is None:
        return None
    return numbers.exact(number)


def shown(number: Fraction) -> str:
    return str(Context(prec=60).divide(number.numerator, number.denominator))
