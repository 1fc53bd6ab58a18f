"""Teach a network the action values of a teacher, such as `planner` or `optimal`, on positions from its own games."""

import argparse
import sys
import time

import torch

from railgym import agents, envs
from railgym.agents.networks.mlp import Network
from railgym.agents.sb3.weights import export_weights
from railgym.envs.adapters.batch import Batch
from railgym.training import SelfPlayEnv
from railgym.training.algorithms.distillation import BATCH_SIZE, Distiller, warm_up_and_decay
from railgym.training.devices import torch_threads
from railgym.utils.arrays import Array

GREED = 2e-4  # where the result is settled, all actions tie; a trace of greed keeps the student taking tiles


def distil(flags: argparse.Namespace) -> Network:
    game, began = agents.tasks()[flags.task].rules(), time.process_time()
    teacher = agents.load("search", nodes=flags.nodes) if flags.nodes else agents.load(flags.teacher)
    if flags.depth is not None:
        teacher.planner_for(game).model_for(game).depth = flags.depth
    greedy = agents.load("greedy")

    def teach(batch: Batch) -> Array:
        return teacher.action_values(batch) + GREED * greedy.action_values(batch)

    games = SelfPlayEnv(game.name, BATCH_SIZE, seed=flags.seed, **game.options)
    student = Distiller(envs.make_vec(game.name, 1, **game.options), games, teach, flags.layers, flags.seed, "cpu")
    for update in range(flags.updates):
        done = update / flags.updates
        if update % flags.reuse == 0:
            student.label_and_play(follow_teacher=1 - done)
        student.learn(flags.learning_rate * warm_up_and_decay(done), done)
    network = export_weights(student.model.policy, game)
    network.record = {"method": f"distilled from {teacher.name}", "task": flags.task, "seed": flags.seed}
    network.record |= {"steps": student.labelled, "seconds": round(time.process_time() - began)}
    network.record["command"] = ["python", "recipes/distil.py", *sys.argv[1:]]
    return network


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=agents.tasks())
    parser.add_argument("--out", required=True)
    parser.add_argument("--teacher", default="optimal", help="any agent with action values")
    parser.add_argument("--nodes", type=int, help="make search with this budget the teacher")
    parser.add_argument("--depth", type=int, help="the turns that the teacher `planner` looks past its own")
    parser.add_argument("--updates", type=int, default=20_000)
    parser.add_argument("--reuse", type=int, default=3, help="updates for each batch of new labels")
    parser.add_argument("--layers", type=int, nargs="+", default=[256, 256, 128])
    parser.add_argument("--learning-rate", type=float, default=3e-3)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    torch.set_flush_denormal(True)
    with torch_threads(1):
        agents.save(distil(flags), flags.out)
