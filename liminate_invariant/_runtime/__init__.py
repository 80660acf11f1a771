"""Run, stream, resume, batch and replay: performs the core's commands, and decides nothing."""
