"""From the stores of one thread to loops over tensors."""
