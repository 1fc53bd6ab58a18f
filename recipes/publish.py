"""Ship the results of `make table` as `published`, and draw the README's plot: `python recipes/publish.py FILE`."""

import json
import sys
from pathlib import Path

from railgym import arena
from railgym.arena.benchmarking.inputs import PUBLISHED_FILE
from railgym.utils import files

if __name__ == "__main__":
    results = arena.load_results(sys.argv[1])
    rounded = json.loads(json.dumps(results.to_dict()), parse_float=lambda text: round(float(text), 5))
    files.write_json(PUBLISHED_FILE, rounded | {"lines": [], "notes": []}, indent=None)
    arena.benchmark("published").save_plot(Path(__file__).parent.parent / "docs" / "images" / "algorithms.png")
