"""Choosing each layer's precision: the fastest mix whose outputs are similar enough."""
