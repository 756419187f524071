"""Lifts a fast matmul by running one whole block on fingerprints of its data. See docs/contributing/evidence.md."""
