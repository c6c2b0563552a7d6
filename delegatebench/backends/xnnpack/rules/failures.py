"""Nodes that XNNPACK claims and then fails to prepare."""
