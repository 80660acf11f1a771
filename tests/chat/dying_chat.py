"""Takes a chat's turn on the store that it is given, and is killed after its guarded call."""

import os
import signal
import sys

import anyio

import liminate_invariant as invariant
from tests.chat.refunds import Desk

if __name__ == "__main__":
    desk = Desk()

    def agent(task):
        desk.refund("A1", 20)
        os.kill(os.getpid(), signal.SIGKILL)

    store = invariant.Store(sys.argv[1], lease=2)
    anyio.run(invariant.Chat(agent, guard=desk.guard, session="c42", store=store).say, "Refund A1.")
