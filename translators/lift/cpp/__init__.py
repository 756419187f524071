"""A translation unit as the lifter sees it, after a prelude that stands for the headers of CUDA."""
