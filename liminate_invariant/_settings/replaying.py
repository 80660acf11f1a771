"""Judges saved results again, under the contract of the settings."""

import functools
from collections.abc import Callable

from .._contract import Contract
from .._core.state import State
from .._models.errors import InputError, OptionError
from .._models.replays import Replay
from .._models.result import InvariantResult
from .._models.values import normalize_key
from .._runtime.impact import Reader
from .._runtime.replay import HiddenValueMissing, replay_recorded, with_recorded_optional
from .._runtime.spec import Given
from .._storage.checkpoints import load
from .given import read_given
from .model import Settings


def contract_reader(config: Settings) -> Reader:
    """A function that gives this contract, and its given values, as a recorded run needs them."""
    contract = config.contract_source()
    text = contract.text()
    given = read_given(config.given, config.given_hidden, config.reader)
    # The settings file may have changed since the run, so the run's own given values win over the
    # file's. A value from a flag wins over both.
    settled = [name for name in config.given if not config.flag_of(f"given.{normalize_key(name)}")]
    typed = set(map(normalize_key, given))

    @functools.cache
    def contract_for(inputs: tuple[tuple[str, str], ...], probes: tuple[str, ...]) -> Contract:
        # Without the run's declarations a name could be read as text, and flip verdicts by that.
        declared = contract.inheriting(inputs, text)
        return declared.load(declared.still_read(probes, text), text).contract

    def read(state: State) -> tuple[Contract, Given]:
        had = set(map(normalize_key, state.trusted.given))
        values = {}
        for name, value in given.items():
            if name not in settled or normalize_key(name) not in had:
                values[name] = value
        recorded = (*state.trusted.given, *state.trusted.hidden)
        trusted = [name for name in recorded if normalize_key(name) not in typed]
        edited = contract_for(state.contract.recipe.inputs, (*state.sampling.probes, *trusted))
        return with_recorded_optional(edited, state, is_text=True), values

    return read


def replayer(config: Settings) -> Callable[[InvariantResult], Replay]:
    """A function that replays a result under this contract."""
    read = contract_reader(config)

    def judge(result: InvariantResult) -> Replay:
        state = load(result.resume_state)
        edited, given = read(state)
        try:
            return replay_recorded(result, state, edited, given).replay
        except HiddenValueMissing as error:
            raise InputError(error.asking_for_it("with --given-hidden")) from None
        except OptionError as error:
            raise InputError(str(error)) from None

    return judge
