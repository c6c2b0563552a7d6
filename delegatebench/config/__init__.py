"""From YAML, flags and upstream's formats to a validated config."""
