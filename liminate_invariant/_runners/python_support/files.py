"""Reads the files in which Python's tools are set up. A broken one is taken for empty."""

import ast
import configparser
from typing import Any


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
