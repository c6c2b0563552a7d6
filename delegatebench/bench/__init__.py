"""Measuring and judging: inputs, sampling, statistics, the commands' logic and their results."""
