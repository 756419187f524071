"""A digest of all that a spec says, which tells whether a wheel's binaries were built from it.

It is taken from the source, not the IR, so that it is the same in every release of portkit and of Python. It is part
of manifest format 1: whatever changes it makes every wheel that was ever built stale.
"""

import hashlib
import json
import re

from portkit.language.description import describe_source
from portkit.language.spec import Spec
from portkit.support.nesting import refusing_deep_nesting


def fingerprint(spec: Spec) -> str:
    """Comments, docstrings and layout do not change it. Inline functions and constants from outside the spec do."""
    # A binary gets `*rows` as the one axis `rows`.
    signature = re.sub(r"((?:^|,|->)\s*)\*", r"\1", spec.signature)
    with refusing_deep_nesting(spec.name, spec.location):
        source = describe_source(spec.constants, spec.source)
        data = [signature, [(scalar.name, scalar.kind) for scalar in spec.scalars], source]
        return hashlib.sha256(json.dumps(data).encode()).hexdigest()
