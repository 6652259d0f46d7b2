"""Tests that need a program which pip does not install."""

import os
import shutil

import pytest


def needs(*programs):
    """Skips where one is missing, except in CI, where the test then fails."""
    missing = [program for program in programs if not shutil.which(program)]
    skip = bool(missing) and not os.environ.get("CI")
    return pytest.mark.skipif(skip, reason=f"not installed: {', '.join(missing)}")
