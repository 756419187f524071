"""The Triton target: one Python file for each spec, run on a GPU or in Triton's interpreter."""
