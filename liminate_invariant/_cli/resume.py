"""`resume`: goes on from a saved result."""

from typing import Annotated, cast

from .._contract import Rules
from .._models.errors import CheckpointError
from .._models.result import InvariantResult
from .._runtime.setup import Options, Probes, prepare_resume
from .agent_flags import AgentFlags
from .contract_flags import ContractFlags
from .coverage_flags import CoverageFlags
from .exits import InputError
from .following import Follower, OutputFlags
from .logs import LogFlags
from .options import PolicyFlags, check_range, option
from .probe_flags import ProbeFlags
from .proposer_flags import ProposerFlags
from .results import ResultArgument, read_result
from .streams import reserve_stdout

HintOption = Annotated[
    str | None, option("--hint", "TEXT", "Tell the agent this. It buys at least one cycle.")
]
MoreCyclesOption = Annotated[int | None, option("--more-cycles", "N", "Allow N further cycles.")]


def resume(
    result: ResultArgument,
    contract_flags: ContractFlags,
    agent_flags: AgentFlags,
    probe_flags: ProbeFlags,
    policy_flags: PolicyFlags,
    proposer_flags: ProposerFlags,
    coverage_flags: CoverageFlags,
    log_flags: LogFlags,
    output_flags: OutputFlags,
    hint: HintOption = None,
    more_cycles: MoreCyclesOption = None,
) -> int:
    """Sample pending ground again, or give escalated claims another chance.

    Tuning options that are not typed keep the run's values. Exits as `run` does.
    """
    out = reserve_stdout()
    policy = policy_flags.keywords() | proposer_flags.keywords()
    agent_flags.check_budget(policy_flags.token_budget)
    _check_changes(agent_flags.goal, hint, more_cycles, policy_flags.max_cycles)
    cwd = agent_flags.folder()
    follower = Follower(output_flags, contract_flags, coverage_flags, log_flags, resumed=result)
    stored = read_result(result)
    probes = probe_flags.load(cwd)
    rules = _rules_of(stored, contract_flags, probes)
    tracker = coverage_flags.load(follower.coverage_file, rules.contract, list(probes))
    agent = agent_flags.load(rules, cwd)
    options = Options(
        narratia=proposer_flags.load(cwd),
        coverage=tracker,
        log_values=log_flags.log_values,
    )
    options.update(cast(Options, policy))
    setup = prepare_resume(
        stored.checkpoint,
        agent,
        probes,
        options,
        contract=rules.contract,
        hint=hint,
        more_cycles=more_cycles,
    )
    return follower.follow(setup, out)


def _check_changes(goal: str | None, hint: str | None, more: int | None, most: int | None) -> None:
    if goal is not None:
        raise InputError("--goal: a resumed run keeps its goal. Add to it with --hint.")
    if hint is not None and not hint.strip():
        raise InputError("--hint must be some text.")
    if more is not None:
        check_range("--more-cycles", more, 1)
        if most is not None:
            raise InputError("give only one of --more-cycles and --max-cycles.")


def _rules_of(stored: InvariantResult, flags: ContractFlags, probes: Probes) -> Rules:
    """The run's rules, once the contract's file and the probes are known to be the run's.

    The real agent cannot be made without them. Declarations that are not typed are the run's.
    """
    source = flags.load(list(probes)).contract if flags.inputs or flags.strict else flags.text()
    options = Options(domain_packs=flags.domain_packs)
    try:
        return prepare_resume(
            stored.checkpoint, lambda _: None, probes, options, contract=source
        ).rules
    except CheckpointError as error:
        message = str(error).replace("replay()", "`replay`").replace("domain_packs", "--pack files")
        raise InputError(message) from None
