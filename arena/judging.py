"""Scores an agent in training against fixed opponents."""

from typing import Any

from railgym.agents.base import NotSolved
from railgym.agents.training.request import Request
from railgym.arena.tournament import evaluate
from railgym.envs import chance
from railgym.envs.game import Game

MAX_TURNS = 2000  # an agent that has yet to learn how to finish must not hold up its own training


def judged_options(game: Game) -> dict[str, Any]:
    quick = {"reward": "win", "end_when_decided": True, "on_illegal": "forfeit"}
    return game.options | quick | {"max_turns": min(game.options["max_turns"], MAX_TURNS)}


class Judge:
    """Scores a run's checkpoints against greedy and random, overall and by seat, always on the same dice."""

    def __init__(self, request: Request) -> None:
        self.game, self.games = request.game, request.settings.eval_games
        self.seed = chance.derive("evaluation", request.seed)
        self.by_regret = request.settings.by_regret
        if self.by_regret:
            try:
                distance_from_perfect("greedy", self.game, 2, self.seed)  # any solving is done before the run starts
            except NotSolved:
                self.by_regret = False

    def __call__(self, agent: Any) -> dict[str, float]:
        game, scores = self.game, {}
        for opponent, count in (("greedy", self.games), ("random", max(self.games // 20, 1))):
            own = evaluate(game.name, [agent, opponent], count, seed=self.seed, **judged_options(game)).agents[0]
            scores[opponent] = own.score
            scores |= {f"{opponent}_seat_{seat}": figures["score"] for seat, figures in enumerate(own.seats)}
        if not self.by_regret:
            return {"score": scores["greedy"], **scores}
        scores |= distance_from_perfect(agent, game, self.games // 2, self.seed)
        return {"score": scores.get("score_against_optimal", 0.0), **scores}


def distance_from_perfect(agent: Any, game: Game, games: int, seed: int) -> dict[str, float]:
    """Regret against optimal, in all and by kind, and the score that it implies unless a game was truncated."""
    own = evaluate(game.name, [agent, "optimal"], games, seed=seed, regret=True, **judged_options(game)).agents[0]
    figures = {"regret": own.regret["mean"], "truncated": own.truncated}
    figures |= {f"regret_{kind}": value for kind, value in own.regret["by_kind"].items()}
    return figures | ({"score_against_optimal": own.regret["score"]["mean"]} if own.regret["score"] else {})
