"""The typed tile IR that every spec becomes, and every target starts from."""
