"""Quick scores of an agent that is still in training."""

from typing import Any

from railgym.arena.api.evaluate import evaluate
from railgym.envs.core.game import Game

MAX_TURNS = 2000  # an agent that has yet to learn how to finish must not hold up its own training


def scoring_options(game: Game) -> dict[str, Any]:
    quick = {"reward": "win", "end_when_decided": True, "on_illegal": "forfeit"}
    return game.options | quick | {"max_turns": min(game.options["max_turns"], MAX_TURNS)}


def distance_from_perfect(agent: Any, game: Game, games: int, seed: int) -> dict[str, float]:
    """Regret against optimal, in all and by kind, and the score that it implies unless a game was truncated."""
    first = evaluate(game.name, [agent, "optimal"], games, seed=seed, regret=True, **scoring_options(game)).agents[0]
    figures = {"regret": first.regret["mean"], "truncated": first.truncated}
    figures |= {f"regret_{kind}": value for kind, value in first.regret["by_kind"].items()}
    if first.regret["score"]:
        figures["score_against_optimal"] = first.regret["score"]["mean"]
    return figures
