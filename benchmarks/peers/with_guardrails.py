"""One `AsyncGuard`, built once, that re-asks. Each field has an async validator."""

import json

from guardrails import AsyncGuard, OnFailAction, settings
from guardrails.validators import FailResult, PassResult, Validator, register_validator
from job import BANNED, FIELDS, GOAL, Job
from pydantic import create_model

settings.disable_tracing = True


@register_validator(name="known", data_type="string")
class Known(Validator):
    def _validate(self, value, metadata):
        if value == BANNED:
            return FailResult(error_message=f'must not be "{BANNED}"')
        return PassResult()

    async def async_validate(self, value, metadata):  # The inherited one goes through a thread.
        return self._validate(value, metadata)


guard = AsyncGuard.for_pydantic(create_model("Form", **dict.fromkeys(FIELDS, (str, ...))))
guard.configure(allow_metrics_collection=False)
for name in FIELDS:
    guard.use(Known(on_fail=OnFailAction.REASK), on=f"$.{name}")


async def solve(job: Job):
    async def model(*, messages, **kwargs):
        return json.dumps(job.answer())

    outcome = await guard(model, messages=[{"role": "user", "content": GOAL}], num_reasks=1)
    return outcome.validated_output if outcome.validation_passed else None
