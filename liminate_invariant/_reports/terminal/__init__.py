"""What the command line and the pytest plugin print for people."""
