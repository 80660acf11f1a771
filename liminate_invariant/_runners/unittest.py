"""Python's own runner, and Django's."""

from .python import PythonRunner


class Unittest(PythonRunner):
    name = "unittest"
