"""Many runs at once: what `runs list` and `runs stats` say.

totals       counts runs as they stream by, and gives the figures that `--json` prints
comparison   tells a real difference between groups of runs from noise
stats        describes those figures as a `Document`
listing      describes a list of runs
page         the page, with its trend and its failing runs
"""
