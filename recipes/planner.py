"""Train a value network of `planner` by self-play alone: python recipes/planner.py TASK --updates N --out FOLDER

The planner uses the nearest task's network under other modes and player counts. So a part of the updates is spent on
games under each of the rule sets for which this task is the nearest.
"""

import argparse
import itertools
import sys
import time

import torch

from railgym import agents
from railgym.agents.planning.planner import Planner
from railgym.agents.tasks import nearest_task
from railgym.envs.core.game import Game
from railgym.training import AfterstateEnv
from railgym.training.algorithms.value import ValueLearner
from railgym.training.devices import torch_threads

OTHER_RULES_EVERY = 4  # updates


def neighbours(name: str) -> list[Game]:
    rules = agents.tasks()[name].rules()
    varied = {"num_players": range(2, rules.max_players + 1), "face_down": (False, True)}
    varied = {option: values for option, values in varied.items() if option in rules.options}
    games = [rules.with_options(**dict(zip(varied, values))) for values in itertools.product(*varied.values())]
    return [game for game in games if nearest_task(game, agents.tasks()).name == name and game.options != rules.options]


def train_planner(name: str, updates: int, seed: int) -> Planner:
    task, began = agents.tasks()[name], time.process_time()
    torch.manual_seed(seed)
    settings = {key: value for key, value in task.settings.get("value", {}).items() if key in ValueLearner.defaults}
    learner = ValueLearner(game=task.game, options=task.options, seed=seed, settings=settings, device="cpu")
    own = learner.settings
    planning = {"seed": seed, "samples": own.samples, "exploration": own.exploration}
    others = [AfterstateEnv(game.name, own.num_envs, **planning, **game.options) for game in neighbours(name)]
    for update in range(updates):
        learner.optimizer.param_groups[0]["lr"] = learner.settings.learning_rate * (1 - update / updates)
        is_other = others and update % OTHER_RULES_EVERY == 0
        learner.learn_values(others[update // OTHER_RULES_EVERY % len(others)] if is_other else learner.games)
    record = {"method": "self-play", "task": name, "seed": seed, "steps": updates * learner.settings.num_envs}
    record |= {
        "seconds": round(time.process_time() - began),
        "command": ["python", "recipes/planner.py", *sys.argv[1:]],
    }
    return Planner(task.rules(), learner.layers(), record)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=agents.tasks())
    parser.add_argument("--out", required=True)
    parser.add_argument("--updates", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    torch.set_flush_denormal(True)
    with torch_threads(1):
        agents.save(train_planner(flags.task, flags.updates, flags.seed), flags.out)
