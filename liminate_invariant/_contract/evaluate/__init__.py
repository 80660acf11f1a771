"""From a `Program` and one set of values to a verdict on each claim."""
