"""The same functions in NumPy, which `portkit check` and the tests compare the kernels with."""

import numpy as np


def _scale(x, eps):
    return 1 / np.sqrt((x * x).sum(axis=1, keepdims=True) / max(x.shape[1], 1) + eps)


def gated_norm(x, gate, w, eps=1e-6):
    return x * _scale(x, eps) * w * gate / (1 + np.exp(-gate))


def gated_norm_backward(dy, x, gate, w, eps=1e-6):
    scale, sigmoid = _scale(x, eps), 1 / (1 + np.exp(-gate))
    inner = dy * w * gate * sigmoid
    dx = scale * inner - x * scale**3 * (inner * x).sum(axis=1, keepdims=True) / max(x.shape[1], 1)
    dgate = dy * x * scale * w * sigmoid * (1 + gate * (1 - sigmoid))
    return dx, dgate, (dy * x * scale * gate * sigmoid).sum(axis=0)
