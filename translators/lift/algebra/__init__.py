"""Symbolic values, and what can be proved about them."""
