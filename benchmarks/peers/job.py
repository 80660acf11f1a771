"""The job that every contender does. It needs the standard library alone.

The checks compare text, because 0.1.1 takes no other kind of value.
"""

import itertools

CHECKS = 10
FIELDS = [f"field{n}" for n in range(CHECKS)]
BANNED = "unknown"
GOAL = "Fill in the form."

_serials = itertools.count()


class Job:
    """A first answer with one wrong field, then a right one. No right value is ever repeated."""

    def __init__(self, claims: int = CHECKS, probes: int = 0, new_text: bool = False) -> None:
        serial = next(_serials)
        fields = [f"field{n}" for n in range(claims - probes)]
        self.probes = [f"probe{n}" for n in range(probes)]
        # Every line differs, so that a cache of single lines is no help either.
        banned = f"{BANNED} {serial}" if new_text else BANNED
        names = fields + self.probes
        self.contract = "\n".join(f'require {name} is not equal to "{banned}"' for name in names)
        self.reading = f"reading {serial}"
        self.right = {name: f"{name} second {serial}" for name in fields}
        wrong = {name: f"{name} first {serial}" for name in fields}
        wrong[fields[serial % len(fields)]] = banned
        self._answers = wrong, self.right
        self.asked = 0

    def answer(self) -> dict[str, str]:
        self.asked += 1
        return dict(self._answers[min(self.asked, 2) - 1])

    def check(self, accepted: dict[str, str] | None) -> None:
        if self.asked != 2:
            raise RuntimeError(f"The job took {self.asked} answers, not 2.")
        if accepted != self.right | dict.fromkeys(self.probes, self.reading):
            raise RuntimeError("The job did not end on the right answer.")


def faults(answer: dict[str, str]) -> list[str]:
    """The ten checks in plain Python, for peers that have no contract language."""
    return [f'{name} must not be "{BANNED}"' for name in FIELDS if answer[name] == BANNED]
