"""Train a value network of `planner` by self-play alone: python recipes/planner.py TASK --updates N --out FOLDER"""

import argparse
import sys
import time

import torch
from endgames import Endgames

from railgym import agents
from railgym.agents.planning.planner import Planner
from railgym.training.algorithms.value import ValueLearner
from railgym.training.run import torch_threads


def train_planner(flags: argparse.Namespace) -> Planner:
    task, began = agents.tasks()[flags.task], time.process_time()
    torch.manual_seed(flags.seed)
    settings = {name: getattr(flags, name) for name in ("layers", "temperature", "exploration", "num_envs", "reuse")}
    learner = ValueLearner(game=task.game, options=task.options, seed=flags.seed, settings=settings, device="cpu")
    earlier = flags.start_from and agents.load(flags.start_from)
    for (weight, bias), stored in zip(learner.layers(), earlier.critic) if earlier else ():
        weight[:], bias[:] = stored
    endgames = Endgames(task.rules(), learner.games._afterstates, flags.endgames, flags.seed)
    for update in range(flags.updates):
        learner.learn_values(flags.learning_rate * (1 - update / flags.updates))
        endgames.revisit(learner.games._afterstates)
    planner = learner.games.planner(learner.layers())
    planner.record = {"method": "self-play", "task": task.name, "seed": flags.seed}
    planner.record |= {"steps": flags.updates * flags.num_envs, "seconds": round(time.process_time() - began)}
    planner.record["command"] = ["python", "recipes/planner.py", *sys.argv[1:]]
    planner.record |= {"start_from": earlier.record} if earlier else {}
    return planner


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=agents.tasks())
    parser.add_argument("--out", required=True)
    parser.add_argument("--updates", type=int, default=8000)
    parser.add_argument("--layers", type=int, nargs="+", default=[256, 128])
    parser.add_argument("--temperature", type=float, default=0.01)
    parser.add_argument("--exploration", type=float, default=0.1)
    parser.add_argument("--num-envs", type=int, default=512)
    parser.add_argument("--reuse", type=int, default=2, help="gradient steps for each planned turn")
    parser.add_argument("--learning-rate", type=float, default=2e-3)
    parser.add_argument("--endgames", type=float, default=0.85, help="the share of games that replay an endgame")
    parser.add_argument("--start-from", help="an earlier result of this recipe, with the same layers")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    torch.set_flush_denormal(True)
    with torch_threads(1):
        agents.save(train_planner(flags), flags.out)
