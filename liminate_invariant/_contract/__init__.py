"""Compiles a contract once and judges it often. No other layer imports the engine.

From text to verdict:

1. `Contract(text)` compiles, in `compile/`. `source` cuts the text into clean lines, and `parsing`
   has the engine parse them, after `phrases` if they go beyond plain Liminate. Lines that differ
   only in names and literals share a parse, through `templates`. `statements` and `conditions` walk
   the trees, noting in a `scope` what each line reads and writes, while `inference` works out each
   value's type. `lowering` makes the trees that the engine runs. The result is a `Program`, which
   `evaluate/dry_run` tries on sample values, so that a bad line is refused now.
2. `bind(contract, probes, today)` gives the `Rules` of one run: the claims in force on that day,
   and which inputs the probes supply. `refusals` then stops rules that would check nothing.
3. `Rules.read_answer` and `Rules.read` bring each value to its type, or mark it `Invalid`
   (`evaluate/inputs`).
4. `Rules.judge` gives a `ClaimVerdict` for each claim, in `evaluate/`. `judging` picks the steps to
   run, `engine_values` converts their values, `execution` has the engine run them within a budget,
   and `explain` puts a failure in words. A claim that passes must also pass in the other
   `readings` of its names, and with each answer to the `questions` that `spelling` and `searches`
   raise. The classes in `operands` make the engine's comparisons exact, and `membership` indexes
   the lists that a walk searches. `omissions` and `empty_lists` keep what an agent did not give
   from passing a claim, and `hidden_values` keeps the caller's hidden values out of a failure.

Beside that path, `solver/` looks for contradictions and for claims that cannot fail, and checks
proposed `when` blocks. `outcomes` compares a rule's texts with those that a probe can give,
`introspection` tells what a claim is written with, `packs` loads domain packs, and `engine` names
the engine's private functions that we call.
"""

from .binding import Rules, bind, with_handlers
from .caching import cached_per_contract
from .checking import Verdict
from .compile.source import read_file
from .compiled import StoredSettings
from .contract import (
    Contract,
    ContractSource,
    as_contract,
    compile_stored,
    contract_state,
    inputs_given,
    lists_read,
    no_contract,
    not_quoted,
    probes_read,
    stored_settings,
    strict_contract,
    unquoted_words,
    with_optional,
    with_strictness,
)
from .evaluate.inputs import Invalid, as_number
from .evaluate.judging import PASSED, ClaimVerdict
from .expectations import unmet_expectations
from .introspection import (
    InputBound,
    NotABound,
    applies,
    bounds_of,
    computed_value,
    fields_read,
    is_searched,
    literals_of,
    text_of,
    words_of,
)
from .omissions import unknown_key_sentence
from .outcomes import check_facts_annotation, check_outcomes, check_probe_annotation
from .packs import Pack, load_packs
from .refusals import check_rules
from .rules import KEYS_ARE_KNOWN, NO_EXTRAS, Claim, Extras
from .solver.consistency import adds_constraint, find_conflict
from .solver.handlers import ProposedHandler, check_proposal

__all__ = [
    "KEYS_ARE_KNOWN",
    "NO_EXTRAS",
    "PASSED",
    "Claim",
    "ClaimVerdict",
    "Contract",
    "ContractSource",
    "Extras",
    "InputBound",
    "Invalid",
    "NotABound",
    "Pack",
    "ProposedHandler",
    "Rules",
    "StoredSettings",
    "Verdict",
    "adds_constraint",
    "applies",
    "as_contract",
    "as_number",
    "bind",
    "bounds_of",
    "cached_per_contract",
    "check_facts_annotation",
    "check_outcomes",
    "check_probe_annotation",
    "check_proposal",
    "check_rules",
    "compile_stored",
    "computed_value",
    "contract_state",
    "fields_read",
    "find_conflict",
    "inputs_given",
    "is_searched",
    "lists_read",
    "literals_of",
    "load_packs",
    "no_contract",
    "not_quoted",
    "probes_read",
    "read_file",
    "stored_settings",
    "strict_contract",
    "text_of",
    "unknown_key_sentence",
    "unmet_expectations",
    "unquoted_words",
    "with_handlers",
    "with_optional",
    "with_strictness",
    "words_of",
]
