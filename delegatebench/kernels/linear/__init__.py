"""Convolutions, matrix products and pools: the kernels where most of the time goes."""
