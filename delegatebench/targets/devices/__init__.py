"""Boards and phones, reached through the user's own `ssh` or `adb`."""
