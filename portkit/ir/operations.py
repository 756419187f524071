"""The elementwise operations, each with its meaning in NumPy."""
