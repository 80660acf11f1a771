"""Many runs at once: what `runs stats` counts, and how it is shown.

totals       counts runs as they stream by, and gives the figures that `--json` prints
comparison   tells a real difference between groups of runs from noise
tables       puts those figures into words, for the terminal and the page alike
page         the page, with its trend and its failing runs
"""
