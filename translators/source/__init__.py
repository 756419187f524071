"""CUDA source as tokens, with the structure that translators for any target need. Nothing here knows a target."""
