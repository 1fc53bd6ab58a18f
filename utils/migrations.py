"""Brings what an earlier release stored up to date, as it is loaded. No other code knows of an earlier release."""

import importlib
import pickle
import sys
from typing import Any

# A run that was stored without one of its algorithm's settings carries on with the value that it had then.
_SELF_PLAY_SETTINGS = {"muon": 0.0, "temperature": 0.0, "encoder": "symmetric-v0"}
_ADDED_SETTINGS: dict[str, dict[str, Any]] = {
    "ppo": _SELF_PLAY_SETTINGS | {"final_entropy": 0.0},
    "dqn": _SELF_PLAY_SETTINGS,
    "value": {"muon": 0.0, "temperature": 0.0, "reuse": 1},
}


def migrate_run(run: dict[str, Any]) -> dict[str, Any]:
    """A settings.json may name no algorithm, lack a setting, or name an agent without its version."""
    run = {"algorithm": "ppo", "algorithm_source": "ppo"} | run
    settings = run["settings"] = _ADDED_SETTINGS.get(str(run["algorithm_source"]), {}) | run["settings"]
    if isinstance(settings.get("opponents"), list):
        settings["opponents"] = [_with_version(name) for name in settings["opponents"]]
    return run | {"start_from": _with_version(run.get("start_from"))}


def _with_version(name: Any) -> Any:
    return f"{name}-v0" if name in ("greedy", "search", "pretrained") else name


def migrate_benchmark(results: dict[str, Any]) -> dict[str, Any]:
    """A benchmark may say how its runs were scored only in its lines."""
    matches = {match["name"]: match for line in results["lines"] for match in line["runs"]}
    for algorithm in results.get("algorithms") or []:
        for run in algorithm["runs"]:
            if run.get("games") is None and (match := matches.get(run["name"])):
                run |= {"games": match["games"], "dice_seed": results["seed"]}
                run["luck_adjusted"] = match.get("luck_adjusted") is not None
    return results


_PUBLIC_MODULES = ("envs", "agents", "arena", "training", "training.sb3", "train")


class LearnerUnpickler(pickle.Unpickler):
    """A learner.pkl names the files that held what it uses. A class or a function is found wherever it is now."""

    def find_class(self, module: str, name: str) -> Any:
        if name == "subimport":
            return _import_if_there
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError):
            if module.startswith("railgym.") and len(found := _moved(module, name)) == 1:
                return found.pop()
            raise


def _moved(module: str, name: str) -> set[Any]:
    """What has this name now: the public class or function, or else those in the package that held `module`."""
    for public in _PUBLIC_MODULES:
        if name in (package := importlib.import_module(f"railgym.{public}")).__all__:
            return {getattr(package, name)}
    prefix = ".".join(module.split(".")[:2])
    candidates = [vars(loaded).get(name) for path, loaded in sys.modules.copy().items() if path.startswith(prefix)]
    return set(filter(callable, candidates))


def _import_if_there(name: str) -> Any:
    """cloudpickle also lists each private module that is named like an attribute in the code, such as `games`."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        if not name.startswith("railgym."):
            raise
        return None


def migrate_progress(progress: dict[str, Any], has_opponents: bool) -> dict[str, Any]:
    """A checkpoint may not say who counted its steps. Its best score may be against greedy, not the run's opponents."""
    best = progress.get("best") or {}
    is_comparable = not has_opponents or "opponents" in best or "greedy" not in best
    return {"counts_itself": True} | progress | ({} if is_comparable else {"best": None})
