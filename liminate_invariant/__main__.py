"""The `liminate-invariant` command, which `python -m liminate_invariant` also is."""

import gc
import sys


def main() -> None:
    # Imports make many objects and little garbage. At its default threshold, the garbage collector
    # takes a tenth of a short command's time.
    gc.set_threshold(50_000)
    # An agent waits for this at every stop, so it does without the parser and its imports.
    match sys.argv[1:]:
        case ["hook", "run", tool, *flags] if not flags or (
            len(flags) == 2 and flags[0] == "--store"
        ):
            from ._agents.coding.known import CODING_AGENTS
            from ._hooks.gate import respond

            if tool in CODING_AGENTS:
                sys.exit(respond(CODING_AGENTS[tool], flags[1] if flags else None))
    from ._cli import main as parse_and_run

    parse_and_run()


if __name__ == "__main__":
    main()
