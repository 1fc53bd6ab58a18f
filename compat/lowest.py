"""Prints the lower bounds in pyproject.toml as pins, for `pip install -c`."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in [*project["dependencies"], *extras["cluster"], *extras["notebook"], *extras["openspiel"]]:
    print(requirement.partition(",")[0].replace(">=", "=="))
