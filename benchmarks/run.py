"""Runs the benchmarks and prints Markdown tables: the median of the repeats, with their range in brackets."""

import importlib
import sys

from measuring import machine

PARTS = ("stepping", "scaling", "branching", "responding", "starting", "learning", "tournament")
ONLY_WHEN_NAMED = ("solving", "strength", "planning", "luck", "headroom", "floor", "marking", "soak", "whole_games")

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= {*PARTS, *ONLY_WHEN_NAMED}:
        sys.exit(f"the parts are {', '.join(PARTS + ONLY_WHEN_NAMED)}")
    print(machine())
    for part in sys.argv[1:] or PARTS:
        importlib.import_module(part).main()
