"""portkit's build backend, taken from the checkout that holds this example, which has no URL to name it by."""

import importlib
import importlib.util
from pathlib import Path


def get_requires_for_build_wheel(config_settings=None):
    if importlib.util.find_spec("portkit"):
        return []
    return [f"portkit[cuda13] @ {Path(__file__).resolve().parents[2].as_uri()}"]


get_requires_for_build_sdist = get_requires_for_build_editable = get_requires_for_build_wheel


def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(importlib.import_module("portkit.packaging.backend"), name)
