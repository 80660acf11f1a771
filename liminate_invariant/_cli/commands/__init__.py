"""The subcommands. Each parses its arguments, calls the library and prints."""
