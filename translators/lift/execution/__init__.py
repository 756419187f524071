"""Runs one symbolic thread of a kernel, and collects its stores."""
