"""Samples and their statistics, for one model or for several in turns."""
