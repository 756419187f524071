"""Runs a spec and the original kernel on the same inputs."""
