"""Runs the benchmarks and prints Markdown tables: the median of the repeats, with their range in brackets."""

import importlib
import sys

from measuring import machine

PARTS = (
    "stepping",
    "scaling",
    "starting",
    "learning",
    "tournament",
)  # and, only when named, "solving", "strength" and "soak"

if __name__ == "__main__":
    print(machine())
    for part in sys.argv[1:] or PARTS:
        importlib.import_module(part).main()
