"""From the tile IR to a launch plan: passes, tile sizes, and the lowering to threads."""
