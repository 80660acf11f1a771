"""Text, JSON, files, threads and processes. Nothing here knows of agents or contracts."""
