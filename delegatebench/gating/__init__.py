"""Checks on models and configs, against limits and against a baseline."""
