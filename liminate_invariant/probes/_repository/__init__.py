"""Probes that compare a git work tree with how it stood before the agent started.

changes.py       the probe that counts the differences
suite.py         the probe in which the old tests judge, and its baseline
overlay.py       what it takes from a change: the source, and nothing else
protection.py    the tests, helpers and settings that lie among the source, by their names
usage.py         the same, by who uses them
runs.py          runs the old, present and hidden tests, each where it belongs
samples.py       which tests are sampled again
old_tests.py     the runs of the old tests, and the edits that they pass only with
reach.py         which old tests a changed file may affect
noticing.py      tests that fail without the change, or with a new function emptied
remarks.py       what counts in `untested`, `weakened` and `fitted`
lines.py         the runs that measure which lines the tests run
harness.py       edits to what runs the tests
edits.py         what a person must decide on
memory.py        results that are kept from one command to the next
proof.py         shows that the command reads the tree that it is run in
measurement.py   one sample: what must be run, and what is remembered
report.py        the counts, feedback and findings of that sample
feedback.py      the words for each test's outcome
state.py         what is kept between samples
outcomes.py      what became of each test; no I/O
"""
