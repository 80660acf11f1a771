"""What the runners of Python know of projects, environments and tools around them."""
