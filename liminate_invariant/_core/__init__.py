"""The cycle as a state machine: no I/O, no clock, no event loop."""
