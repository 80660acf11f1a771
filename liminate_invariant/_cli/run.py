"""`run`: the verification loop."""

from typing import cast

from .._runtime.setup import Options, prepare
from .agent_flags import AgentFlags
from .contract_flags import ContractFlags
from .coverage_flags import CoverageFlags
from .following import Follower, OutputFlags
from .logs import LogFlags
from .options import PolicyFlags
from .probe_flags import ProbeFlags
from .proposer_flags import ProposerFlags
from .streams import reserve_stdout


def run(
    contract_flags: ContractFlags,
    agent_flags: AgentFlags,
    probe_flags: ProbeFlags,
    policy_flags: PolicyFlags,
    proposer_flags: ProposerFlags,
    coverage_flags: CoverageFlags,
    log_flags: LogFlags,
    output_flags: OutputFlags,
) -> int:
    """Ask an agent until the contract's claims pass, or say why they do not.

    Exits with 0 if the run converged, 3 if it is pending, 1 otherwise, and 2 on bad input.
    """
    out = reserve_stdout()  # Before the user's modules are imported: they may print.
    policy = policy_flags.keywords() | proposer_flags.keywords()
    agent_flags.check_budget(policy_flags.token_budget)
    cwd = agent_flags.folder()
    follower = Follower(output_flags, contract_flags, coverage_flags, log_flags)
    probes = probe_flags.load(cwd)
    rules = contract_flags.load(list(probes))
    tracker = coverage_flags.load(follower.coverage_file, rules.contract, list(probes))
    agent = agent_flags.load(rules, cwd)
    options = Options(
        narratia=proposer_flags.load(cwd),
        coverage=tracker,
        log_values=log_flags.log_values,
    )
    options.update(cast(Options, policy))
    return follower.follow(prepare(rules.contract, agent, agent_flags.goal, probes, options), out)
