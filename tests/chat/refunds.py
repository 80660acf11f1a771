"""A desk whose refunds above 50 need a person, and an agent that pauses by itself."""

import liminate_invariant as invariant

ONE_REFUND = "require count refund-calls is 1"


class Desk:
    def __init__(self, store=None, **options):
        self.paid, self.tasks = [], []
        self.guard = invariant.Guard(store=store, **options)

        @self.guard.tool(approve_if="amount is above 50")
        def refund(order: str, amount: float, password: str = ""):
            self.paid.append(amount)

        self.refund = refund

    def agent(self, task):
        self.tasks.append(task)
        self.refund("A1", 80)

    def patient_agent(self, task):
        """Its answer passes whether or not its call has run."""
        self.tasks.append(task)
        try:
            self.refund("A1", 80)
        except invariant.EffectBlocked:
            return {"answered": 1}
        return {"answered": 1}


def pausing(name, tasks):
    """It answers `name` with the decision, if it was resumed with its own pause and memory."""

    def agent(task):
        tasks.append(task)
        if task.resuming is None:
            pause = invariant.Pause(tool=f"send_{name}", arguments={"to": name})
            return invariant.AgentResponse(paused=pause, memory={"at": name})
        found = task.resuming.tool, task.resuming.arguments, task.memory
        assert found == (f"send_{name}", {"to": name}, {"at": name})
        return {name: task.resuming.status}

    return agent
