"""Specs for testing compilers and executors against the reference interpreter."""
