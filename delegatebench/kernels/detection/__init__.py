"""Choosing boxes: non-maximum suppression and the SSD head built on it."""
