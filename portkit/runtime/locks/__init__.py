"""`portkit.lock`: its format, and which entry serves a call."""
