"""One `Runner` for each tool that runs tests. To add one, write its file and list it in `known`.

Nothing outside a runner's file tests for its name.
"""
