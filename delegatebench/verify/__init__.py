"""Judging outputs and models. Nothing here runs one."""
