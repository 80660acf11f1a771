"""Sets up the outside programs that tests and benchmarks run against. Not part of the package."""
