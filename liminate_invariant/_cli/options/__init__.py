"""The flags that several commands share. One that a single command takes is beside that command."""
