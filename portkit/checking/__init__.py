"""`portkit check`: plans trials for a kernel, runs them on each target, and judges them against float64 bounds."""
