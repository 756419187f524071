"""Runs the tile IR on float64 intervals, which gives every output element the range that a correct target can reach."""
