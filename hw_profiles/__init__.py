"""The built-in hardware profiles, one TOML file per chip."""
