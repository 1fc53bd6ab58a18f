"""The settings and options that the rest of a run's config leaves without effect."""

from collections.abc import Mapping
from typing import Any

from railgym.agents.base import NotSolved
from railgym.agents.planning.optimal import Optimal, is_costly_to_solve
from railgym.agents.planning.planner import make_turn_model
from railgym.agents.tasks import exact_task
from railgym.arena.api.scoring import scoring_options
from railgym.envs.core.game import Game
from railgym.envs.core.options import unused_options
from railgym.training.settings import TrainerSettings


def unused_settings(game: Game, trainer: TrainerSettings, learner: Mapping[str, Any]) -> dict[str, str]:
    unused = unused_options(game.known_options, game.options)
    if not trainer.opponents:
        unused["opponent_share"] = "without opponents"
    elif learner.get("opponent_share") == 0:
        unused["opponents"] = "on the games of training, since opponent_share is 0"
    elif learner.get("opponent_share") == 1:
        unused["pool_size"] = unused["pool_share"] = "while opponent_share is 1, which leaves the pool no games"
    if not trainer.pool_size:
        unused["pool_share"] = "without a pool"
    elif trainer.evaluations < 2:
        unused["pool_size"] = "with fewer than 2 evaluations, since each evaluation adds one past self to the pool"
    elif learner.get("pool_share") == 0:
        unused["pool_size"] = "while pool_share is 0"
    if learner.get("policy_updates") == 0:
        unused["policy_learning_rate"] = "while policy_updates is 0"
    if "policy_updates" in learner and "temperature" in learner and not make_turn_model(game, 1.0).temperature:
        unused["temperature"] = "on value, except in Choo Choo with three or more players"
    if learner.get("symmetry") is False:
        unused["encoder"] = "without symmetry"
    if not exact_task(game):
        unused["by_pretrained"] = "on other rules than those of a task"
    if trainer.by_regret and can_measure_regret(game):
        unused["by_pretrained"] = "beside by_regret"
    elif trainer.by_regret:
        unused["by_regret"] = "where the game is not solved within seconds"
    if trainer.opponents:
        unused["by_regret"] = unused["by_pretrained"] = "on the choice of a checkpoint, which the opponents decide"
    if not trainer.evaluations:
        unused |= dict.fromkeys(("by_regret", "by_pretrained"), "without evaluations")
    return unused


def can_measure_regret(game: Game) -> bool:
    scored = game.with_options(**scoring_options(game))
    if is_costly_to_solve(scored):
        return False
    try:
        Optimal().check_rules(scored)
    except NotSolved:
        return False
    return True
