"""The calls that take a language model through a prompt and an answer, and their inputs."""
