"""Reads the files in which Python's tools are set up. A broken one is taken for empty."""

import ast
import configparser
import tomllib
from typing import Any


def toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except ValueError:
        return {}


def ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False, delimiters=("=",))
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    try:
        parser.read_string(text)
    except configparser.Error:
        return {}
    return {name: dict(parser[name]) for name in parser.sections()}


def setup_arguments(text: str) -> dict[str, Any]:
    """The keyword arguments of `setup()` in a setup.py, which is parsed and never run.

    A value that is not a literal is returned as its syntax tree.
    """
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return {}
    arguments: dict[str, Any] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup"):
            for keyword in node.keywords:
                try:
                    arguments[keyword.arg or "**"] = ast.literal_eval(keyword.value)
                except (ValueError, TypeError):
                    arguments[keyword.arg or "**"] = keyword.value
    return arguments


def at(table: Any, path: str) -> Any:
    """The value under keys that are joined by dots, or None."""
    for key in path.split("."):
        if not isinstance(table, dict):
            return None
        table = table.get(key)
    return table


def items(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]


def texts(value: Any) -> list[str]:
    return [item for item in items(value) if isinstance(item, str)]


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
