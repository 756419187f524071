"""Jinja templates by target and construct, and the compatibility headers."""
