"""One package per target, behind the protocols in `protocol` and `device`."""
