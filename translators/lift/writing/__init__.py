"""Spells analysed kernels in the spec language."""
