"""The cost model: what a grid does, what that asks of a chip at given tile sizes, and how long it then takes."""
