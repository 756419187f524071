"""Indices and elements as expressions with known ranges. The block passes reason with them, and threads run them."""
