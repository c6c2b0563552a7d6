"""Finding a better model: candidates, an objective, and the test that a result must pass."""
