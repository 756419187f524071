"""Hardware profiles: the model, and the TOML files that fill it."""
