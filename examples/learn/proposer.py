"""Stands in for a model. To use a real one, have `complete` send it the prompt."""


def complete(prompt):
    if "The bank refused" in prompt:
        return 'when days is above 60\n  require method is "credit"'
    return 'when method is "card"\n  forbid amount is above 50\nrequire amount is above 0'
