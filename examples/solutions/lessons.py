"""Lets a solution use the code of its lesson, and the self-check."""

import importlib
import os
import sys
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent.parent
QUICK = bool(os.environ.get("RAILGYM_QUICK"))
sys.path.append(str(EXAMPLES))
check = importlib.import_module("self_check").check


def run_lesson(number):
    """Runs a lesson, and returns it as a module."""
    return importlib.import_module(next(EXAMPLES.glob(f"{number}_*.py")).stem)
