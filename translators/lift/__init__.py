"""Lifts CUDA kernels to tile specs: reads them, executes them symbolically, and writes down what they compute."""
