"""`python -m liminate_invariant` is the `liminate-invariant` command."""

from ._cli import main

if __name__ == "__main__":
    main()
