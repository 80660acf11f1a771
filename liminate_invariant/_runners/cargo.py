"""Cargo."""

from .base import Runner


class Cargo(Runner):
    name = "cargo"
