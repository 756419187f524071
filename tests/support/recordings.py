"""Compares a line that tests/compat/programs/harness.h printed with its recording."""

import numpy as np


def agrees(name, actual, expected):
    if "~" not in name or " " not in expected:
        return actual == expected
    # The approximate instructions promise about 20 bits of a float, and 7 of a 16-bit one. Filtering has 8-bit weights.
    tolerance = 2**-7 if "16" in name or "half" in name or "tex2D" in name else 2e-5
    return np.allclose(*(np.array(text.split(), float) for text in (actual, expected)), rtol=tolerance, atol=2e-6)
