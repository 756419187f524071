"""Rewrites of the tile IR that need no tile sizes."""
