"""A gated RMS normalisation, as in Mamba 2, with its gradient."""

from gated.kernels import gated_norm

__all__ = ["gated_norm"]
