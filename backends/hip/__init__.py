"""The HIP target."""
