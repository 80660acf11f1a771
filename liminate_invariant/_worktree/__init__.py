"""A git work tree: how it stood, how it differs now, and copies of it.

The agent can set anything inside the repository: its index, refs, settings, attributes and ignore
files. So a baseline is copied once into a git folder of our own, and from then on only that
folder and the files themselves are read.
"""
