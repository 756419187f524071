"""Finds the vendors' compilers: the user's own first, else the copy that `portkit setup` put in the cache."""
