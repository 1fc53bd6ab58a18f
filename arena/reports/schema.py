"""The shape of stored results, as far as the reports rely on it. A key that ends in "?" may be missing or null."""

from typing import Any

from railgym.utils.validation import brief, check_float, check_int, check_list, check_str

_ESTIMATE = {"mean": float, "low": float, "high": float}
_OPEN_ESTIMATE = {"mean": float, "low?": float, "high?": float}
_CURVE = [{"steps": float, "score": float, "greedy?": float}]
_FIGURES = {
    **dict.fromkeys(("games", "wins", "ties", "truncated", "forfeits"), int),
    **dict.fromkeys(("score", "low", "high"), float),
    **dict.fromkeys(("win_rate", "tie_rate", "points"), _ESTIMATE),
}
_MOVE = {"loss": float, "played": str, "better": str, "position": {"player": int}, "table": [str]}
_AGENT = {
    **_FIGURES,
    "name": str,
    "agent": str,
    "rating": _ESTIMATE,
    "seats": [_FIGURES],
    "versus": [{"agent": int, "ahead": _ESTIMATE}],
    "curve": _CURVE,
    "regret?": {**_ESTIMATE, "by_kind": {str: float}, "score?": _ESTIMATE, "worst_moves": [_MOVE]},
}
_COMMON = {"seed": int, "games": int, "notes": [str], "versions": {str: str}}
_TOURNAMENT = {**_COMMON, "rules": str, "agents": [_AGENT]}
_RUN = {"name": str, "curve": _CURVE}
_LINE = {"task": str, "measure": str, "runs": [_RUN], "mean": _OPEN_ESTIMATE, "iqm": _OPEN_ESTIMATE}
_BENCHMARK = {**_COMMON, "agent": str, "lines": [{**_LINE, "fair_share?": float, "truncated": int, "forfeits": int}]}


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
    else:
        for key, part in (dict.fromkeys(value, shape[str]) if str in shape else shape).items():
            bare = key if str in shape else key.removesuffix("?")
            if bare == key or value.get(bare) is not None:
                _check(f"{name}.{bare[:50]}", value.get(bare), part)


def check_tournament(data: Any) -> None:
    _check("results", data, _TOURNAMENT)
    agents = check_list("agents", data["agents"], 2, 100_000)
    shapes = {(len(agent["seats"]), tuple((agent.get("regret") or {"by_kind": [0]})["by_kind"])) for agent in agents}
    if len(shapes) > 1 or not agents[0]["seats"]:
        raise ValueError("all agents must have the same seats and the same kinds of regret")
    for agent in agents:
        for rival in agent["versus"]:
            check_int("an agent in versus", rival["agent"], 0, len(agents) - 1)


def check_benchmark(data: Any) -> None:
    _check("results", data, _BENCHMARK)
