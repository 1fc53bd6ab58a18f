"""The shape of stored results, as far as the reports rely on it. A key that ends in "?" may be missing or null.

Checking also puts the keys in the order given here, so that no report depends on their order in a file.
"""

import contextlib
from collections.abc import Iterable
from typing import Any

from railgym.arena.stats.regret import ESTIMATED_REGRET, FORFEIT, REGRET
from railgym.envs.registry import game_class
from railgym.utils.validation import brief, check_float, check_int, check_list, check_str

_ESTIMATE = {"mean": float, "low": float, "high": float}
_OPEN_ESTIMATE = {"mean": float, "low?": float, "high?": float}
_CURVE = [{"steps": float, "score": float, "greedy?": float}]
_FIGURES = {
    "games": int,
    **dict.fromkeys(("score", "low", "high"), float),
    **dict.fromkeys(("wins", "ties", "truncated", "forfeits"), int),
    **dict.fromkeys(("win_rate", "tie_rate", "points"), _ESTIMATE),
}
_MOVE = {"loss": float, "played": str, "better": str, "position": {"player": int}, "table": [str]}
_REGRET = {
    **_ESTIMATE,
    "by_kind": {str: float},
    "score?": _ESTIMATE,
    "voided_by_truncations?": int,
    "worst_moves": [_MOVE],
}
_FEEDBACK = {
    **{"fault?": str, "file?": str, "line?": int, "code?": str},
    **{"position?": {"player": int}, "board?": [str], "printed?": str, "likely_fix?": str},
}
_AGENT = {
    "name": str,
    "agent": str,
    **_FIGURES,
    "rating": _ESTIMATE,
    "seats": [_FIGURES],
    "versus": [{"agent": int, "ahead": _ESTIMATE}],
    "fault?": str,
    "curve": _CURVE,
    "regret?": _REGRET,
    "luck_adjusted?": dict.fromkeys(("score", "low", "high"), float),
    "estimated_regret?": {**_ESTIMATE, "by_kind": {str: float}, "worst_moves": [_MOVE]},
    "feedback?": _FEEDBACK,
    "against_greedy?": {"games": int, **dict.fromkeys(("score", "low", "high"), float), "forfeits": int},
}
_COMMON = {"format": str, "version": int, "seed": int, "games": int, "notes": [str], "versions": {str: str}}
_TOURNAMENT = {
    **_COMMON,
    **{"rules": str, "agents": [_AGENT], "submissions?": [int], "walkovers?": [int]},
    **{"skipped?": [{"name": str, "reason": str}], "replays?": [{"file": str, "names": [str]}]},
}
_LINE = {
    "task": str,
    "group?": str,
    "measure": str,
    "fair_share?": float,
    "mean": _OPEN_ESTIMATE,
    "iqm": _OPEN_ESTIMATE,
    "truncated": int,
    "forfeits": int,
    "runs": [{"name": str, "curve": _CURVE}],
}
_POINT = {"steps": float, "seconds": float, "simulator_calls?": float, "normalised_score": float}
_RUN = {
    **{"name": str, "task": str, "seed?": int, "score": float, "normalised_score": float},
    **{"step_budget?": int, "minute_budget?": float, "evaluations?": int},
    **{"steps?": float, "seconds?": float, "simulator_calls?": float},
    "curve": [_POINT],
}
_ALGORITHM = {
    **{"name": str, "iqm?": float, "low?": float, "high?": float},
    **{"probability_of_improvement": {str: float}, "runs": [_RUN]},
}
_BENCHMARK = {**_COMMON, "agent": str, "lines": [_LINE], "compared_tasks?": [str], "algorithms?": [_ALGORITHM]}
_WORST = [{"agent": int, **_MOVE}]
_JOURNAL = {
    **{"deals": int, "steps": int, "faults": {str: str}, "feedback?": {str: _FEEDBACK}},
    **{"worst": _WORST, "estimated_worst?": _WORST},
}


def _put_in_order(table: dict[str, Any], keys: Iterable[str]) -> None:
    """Move `keys` to the front, and sort the others."""
    for key in dict.fromkeys([*keys, *sorted(table)]):
        if key in table:
            table[key] = table.pop(key)


def _check(name: str, value: Any, shape: Any) -> None:
    if shape is int:
        check_int(name, value, 0, 2**128)
    elif shape is float:
        check_float(name, value, -1e18, 1e18)
    elif shape is str:
        check_str(name, value, 100_000)
    elif isinstance(shape, list):
        for index, item in enumerate(check_list(name, value, 0, 100_000)):
            _check(f"{name}[{index}]", item, shape[0])
    elif not isinstance(value, dict):
        raise ValueError(f"{name} must be a table, not {brief(value)}")
    elif str in shape:  # any keys, with values of one shape
        for key, item in value.items():
            _check(f"{name}.{key[:50]}", item, shape[str])
        _put_in_order(value, ())
    else:
        for marked_key, part in shape.items():
            key = marked_key.removesuffix("?")
            if not marked_key.endswith("?") or value.get(key) is not None:
                _check(f"{name}.{key}", value.get(key), part)
        _put_in_order(value, [key.removesuffix("?") for key in shape])


def check_tournament(data: Any) -> None:
    _check("results", data, _TOURNAMENT)
    agents = check_list("agents", data["agents"], 2, 100_000)
    seat_counts = {len(agent["seats"]) for agent in agents}
    played = [agent for agent in agents if agent["versus"]]
    regret_kinds = {tuple(_kinds_of(agent.get(name)) for name in (REGRET, ESTIMATED_REGRET)) for agent in played}
    if len(seat_counts) > 1 or len(regret_kinds) > 1 or not agents[0]["seats"]:
        raise ValueError("all agents must have the same seats and the same kinds of regret")
    if len({agent.get("luck_adjusted") is None for agent in agents}) > 1:
        raise ValueError("either all agents have a luck-adjusted score, or none has")
    for number in (data.get("submissions") or []) + (data.get("walkovers") or []):
        check_int("an agent in submissions or walkovers", number, 0, len(agents) - 1)
    for agent in agents:
        for rival in agent["versus"]:
            check_int("an agent in versus", rival["agent"], 0, len(agents) - 1)
    kinds: tuple[str, ...] = ()
    with contextlib.suppress(ValueError):  # the game may be one that is not installed here
        kinds = game_class(data.get("game")).decision_kinds
    for agent in agents:
        for name in (REGRET, ESTIMATED_REGRET):
            if agent.get(name):
                _put_in_order(agent[name]["by_kind"], [*kinds, FORFEIT])


def _kinds_of(regret: Any) -> tuple[str, ...] | None:
    return tuple(regret["by_kind"]) if regret else None


def check_benchmark(data: Any) -> None:
    _check("results", data, _BENCHMARK)
    algorithms = data.get("algorithms") or []
    if not (data["lines"] or algorithms) or not all(algorithm["runs"] for algorithm in algorithms):
        raise ValueError("a benchmark must have lines or algorithms, and each algorithm must have runs")


def check_journal(data: Any) -> None:
    _check("journal", data, _JOURNAL)
