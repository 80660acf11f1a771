"""A policy file: a guard's rules in TOML. It is only another way to call `Guard.rule`.

`tables` has the file's keys, and `file` reads them into a `Policy`. `Guard.rule` takes `facts`
and `failed_if` as functions, which `tool_facts` and `failures` make from the file's keys. Both
read a tool's result through `results`.
"""

from .describing import describe_policy
from .file import Policy, read_policy
from .tool_facts import CallTool

__all__ = ["CallTool", "Policy", "describe_policy", "read_policy"]
