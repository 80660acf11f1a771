# ruff: noqa: SLF001
"""The engine's private names that we use. It has no public ones for these jobs, so it is pinned."""

from liminate import interpreter

EngineError = interpreter._RuntimeError
RequirementNotMet = interpreter._RequirementNotMet
ProhibitionViolated = interpreter._ProhibitionViolated
PackVerbFailure = interpreter._PackVerbFailure
evaluate_condition = interpreter._eval_condition
evaluate_field = interpreter._eval_field
evaluate_value = interpreter._eval_value
evaluate_expression = interpreter._evaluate_expression
execute_require = interpreter._exec_require
execute_forbid = interpreter._exec_forbid
execute_operation = interpreter._exec_op
infer_type_and_schema = interpreter._infer_type_and_schema
