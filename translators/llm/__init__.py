"""Asks a language model for what the rules leave, and applies only the answers that prove themselves."""
