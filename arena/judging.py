"""Scores an agent in training against fixed opponents."""

from typing import Any

from railgym.arena.tournament import evaluate
from railgym.envs.game import Game

MAX_TURNS = 1000  # an agent that has yet to learn how to finish must not hold up its own training


def judge(agent: Any, game: Game, games: int, seed: int) -> dict[str, float]:
    """Scores against greedy and random, overall and by seat. "score" is the one to choose checkpoints by."""
    options: dict[str, Any] = game.options | {"reward": "win", "end_when_decided": True, "on_illegal": "forfeit"}
    options["max_turns"] = min(game.options["max_turns"], MAX_TURNS)
    scores = {}
    for opponent, count in (("greedy", games), ("random", max(games // 20, 1))):
        own = evaluate(game.name, [agent, opponent], count, seed=seed, **options).agents[0]
        scores[opponent] = own.score
        scores |= {f"{opponent}_seat_{seat}": figures["score"] for seat, figures in enumerate(own.seats)}
    return {"score": scores["greedy"], **scores}
