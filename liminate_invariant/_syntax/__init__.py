"""Reads changed code with a real parser. Nothing here does I/O.

languages.py     the languages that can be read, and a parsed file
records.py       what goes in and what comes out
functions.py     the functions that a change touches, and the lines of them that a test must run
outline.py       a file as functions and statements, whatever its layout
changes.py       old functions matched with new ones, and code that moved
no_ops.py        functions that do nothing on purpose
dialects/        the rules for each language, used by functions.py, outline.py and no_ops.py
assertions.py    old tests that are gone, or that assert less
replaced_assertions.py  assertions that a test file replaces with something else
fitting.py       source that looks made for the tests
doctests.py      doctests that have lost examples
isolation.py     whether an edit to a test file can reach the tests in other files
presence.py      tests that only ask whether there is a result
mentions.py      which tests name which changed functions
one_liners.py    Python bodies that share a line with their head

The readers of tests build on these:

expressions.py       calls, names, literals and comparisons
written_tests.py     the tests and helpers that a file defines
assertion_counts.py  the assertions of a test that can fail
strength.py          whether an assertion is sure to run, and how closely it compares
special_cases.py     code that answers a test's own input
"""
