"""What CUDA's own headers declare, what an NVIDIA GPU made of it, and whether ports do the same."""
