"""Mocha."""

from .javascript import JavaScriptRunner


class Mocha(JavaScriptRunner):
    name = "mocha"
