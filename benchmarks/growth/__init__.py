"""Times each feature through each way in, at a usual size and at ten times that.

`scene.py` says how to add a feature, and `measuring.py` what is counted.
"""
