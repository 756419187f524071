"""The binaries that installed wheels hold, and which one serves a call."""
