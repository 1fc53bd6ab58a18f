"""What a benchmark is given: an agent, folders of runs, or the stored results of earlier benchmarks."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from railgym.agents.registry import exists, is_collection
from railgym.agents.runs import SETTINGS, outermost, storage
from railgym.agents.runs.rebuilding import needs_trust
from railgym.arena.comparison import RunsByAlgorithm
from railgym.arena.entrant import Entrant
from railgym.arena.loading import load_entrants
from railgym.arena.reports.algorithms import grid_of
from railgym.arena.reports.results import load_results
from railgym.utils.validation import brief, check_list, error_context

PUBLISHED = "published"  # the name of the runs in docs/results.md
PUBLISHED_FILE = Path(__file__).with_name("published.json")
MAX_SOURCES = 1000


@dataclass
class Sources:
    name: str
    is_comparison: bool  # folders or files of runs were given, not one agent
    entrants: list[Entrant] = field(default_factory=list)
    stored: dict[str, RunsByAlgorithm] = field(default_factory=dict)  # by file; these are not played again

    @property
    def is_one_agent(self) -> bool:
        """One agent plays every task that it can."""
        return len(self.entrants) == 1 and not self.stored


def load_sources(given: Any, trust_zip: bool) -> Sources:
    if not _is_several(given) and not is_collection(given) and _stored_file(given) is None:
        entrants = load_entrants([given], trust_zip)
        return Sources(entrants[0].name, False, entrants)
    names = check_list("the benchmark's folders", given, 1, MAX_SOURCES) if _is_several(given) else [given]
    if len(names) == 1 and names[0] is not given:
        return load_sources(names[0], trust_zip)
    sources = Sources(", ".join(map(str, names)), True)
    runs: dict[Path, tuple[str, Path]] = {}
    for name in names:
        if file := _stored_file(name):
            results = load_results(file)
            with error_context(name):
                sources.stored[str(name)] = grid_of(results)
            continue
        if not isinstance(name, str | Path) or not exists(str(name)) or not Path(name).is_dir():
            raise ValueError(
                f"only folders of runs and stored benchmarks can be compared, and {brief(name)} is neither"
            )
        for run in _runs_in(Path(name)):
            shown = run if len(names) > 1 else run.relative_to(name)
            runs.setdefault(run.resolve(), (shown.as_posix(), run))  # a run in two of the folders counts once
    sources.entrants = load_entrants(list(runs.values()), trust_zip)
    return sources


def _is_several(given: Any) -> bool:
    """A tuple of two can also be a name and an agent."""
    if isinstance(given, tuple) and len(given) == 2:
        return all(isinstance(name, str | Path) and (exists(str(name)) or name == PUBLISHED) for name in given)
    return isinstance(given, list | tuple)


def _stored_file(name: Any) -> Path | None:
    if not isinstance(name, str | Path):
        return None
    if not exists(str(name)):
        return PUBLISHED_FILE if name == PUBLISHED else None
    path = Path(name)
    return path if path.is_file() and path.suffix.lower() == ".json" and path.name != storage.MANIFEST else None


def _runs_in(folder: Path) -> list[Path]:
    found = {manifest.parent for manifest in folder.rglob(storage.MANIFEST)}
    found |= {file.parent for file in folder.rglob(SETTINGS) if needs_trust(file.parent)}
    runs = [run for run in outermost(found) if not run.name.startswith(".")]
    if not runs:
        raise ValueError(f"{folder} holds no run folders")
    return runs
