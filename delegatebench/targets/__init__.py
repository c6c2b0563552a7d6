"""Where an engine runs, behind one small interface."""

MAX_TIMEOUT_SECS = 1_000_000
