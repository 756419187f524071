"""Source files as people save them."""
