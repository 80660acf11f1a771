"""What a package.json says: its scripts, its source and its dependencies."""
