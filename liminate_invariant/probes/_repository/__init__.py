"""Probes that compare a git work tree with how it stood before the agent started.

The agent can set anything inside the repository: its index, refs, settings, attributes and ignore
files. So the baseline is copied once into a git folder of our own, and from then on only that
folder and the files themselves are read.

    git.py           runs git, on the user's repository and on our store
    paths.py         patterns, ignore rules, caches and dependency folders
    trees.py         takes a baseline, and says how the work tree differs from it
    changes.py       the probe that counts those differences

    protection.py    which files judge the code, and so must stay as they were
    mixed_files.py   files of which only a part does
    dependencies.py  what is installed, and whether that has changed
    scratch.py       a copy of the project that mixes old files with present ones
    runners.py       runs the tests, or only some of them
    fates.py         what became of each test; no I/O
    trials.py        runs the old, present and hidden tests, each where it belongs
    suite.py         the probe that decides what must be run, and remembers what was
"""
