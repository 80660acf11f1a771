"""Calls a model's function on some inputs, in a process of its own, and prints what it gave.

The limits stop a runaway loop or a written file. They are no defence against hostile code.
"""

import contextlib
import io
import json
import resource
import sys

LIMITS = {resource.RLIMIT_CPU: 2, resource.RLIMIT_AS: 512 * 2**20, resource.RLIMIT_FSIZE: 0}


def outcome(code: str, name: str, argument: object) -> str:
    scope = {"__name__": "answer"}
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            exec(code, scope)
            value = eval(name, scope)(argument)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    # A test's `==` takes 2.0 for 2.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return repr(value)


if __name__ == "__main__":
    for limit, most in LIMITS.items():
        resource.setrlimit(limit, (most, most))
    code, name, inputs = json.load(sys.stdin)
    print(json.dumps([outcome(code, name, argument) for argument in inputs]))
