"""Where an engine runs, behind one small interface."""
