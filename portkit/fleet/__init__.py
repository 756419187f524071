"""Spreads the jobs of `check` and `tune` over this machine's cores, or over a Ray cluster."""
