"""Maven."""

from .base import Runner


class Maven(Runner):
    name = "maven"
