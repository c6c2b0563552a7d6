"""From a backend's rules and policy to a plan, its coverage and advice."""
