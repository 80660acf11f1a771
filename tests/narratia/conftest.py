import pytest


class Proposer:
    """Gives one reply per call and then none. An exception is raised instead."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.calls = []

    def generalize(self, failures, contract, inherited_handlers):
        self.calls.append((failures, contract, inherited_handlers))
        reply = self.replies.pop(0) if self.replies else []
        if isinstance(reply, BaseException):
            raise reply
        return reply


@pytest.fixture(scope="session")
def proposer():
    return Proposer
