"""A disk that fills up, and a machine that stops."""

import contextlib
import resource
import shutil
import sys
from pathlib import Path
from unittest import mock


@contextlib.contextmanager
def full_disk(largest_file):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with mock.patch.object(sys, "dont_write_bytecode", True):
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextlib.contextmanager
def stopped_copies(folder, copies):
    """Yields a list of copies of `folder`, as a kill just before or just after each rename would leave it."""
    found, replace = [], Path.replace

    def keep():
        found.append(shutil.copytree(folder, copies / str(len(found)), symlinks=True))

    def watched(path, target):
        keep()
        result = replace(path, target)
        keep()
        return result

    with mock.patch.object(Path, "replace", watched):
        yield found
