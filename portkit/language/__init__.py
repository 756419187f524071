"""The spec language: its public names, and the frontend that turns a spec into the tile IR."""
