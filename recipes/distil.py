"""Teach a network to play like a planner: python recipes/distil.py PLANNER --out FOLDER

It learns on positions from its own games. The planner looks no further than its own turn here.
"""

import argparse
import sys
import time

import torch
from endgames import Endgames

from railgym import agents
from railgym.agents.networks import Network
from railgym.agents.policies import export_weights, load_weights
from railgym.training import AfterstateEnv, SelfPlayEnv
from railgym.training.algorithms.value import BATCH_SIZE, Distiller, warm_up_and_decay
from railgym.training.run import torch_threads

MUON = 8


def distil(flags: argparse.Namespace) -> Network:
    planner, began = agents.load(flags.planner), time.process_time()
    game, temperature = planner.game, planner.temperature
    plans = AfterstateEnv(game.name, 1, seed=flags.seed, temperature=temperature, **game.options)
    games = SelfPlayEnv(game.name, BATCH_SIZE, seed=flags.seed, **game.options)
    teach = lambda batch: plans.action_values(planner.critic, batch)  # noqa: E731
    student = Distiller(games, teach, flags.layers, flags.seed, "cpu", temperature)
    earlier = flags.start_from and agents.load(flags.start_from)
    if earlier:
        load_weights(earlier, student.model.policy)
    endgames = Endgames(game, games.batch.states, flags.endgames, flags.seed)
    for update in range(flags.updates):
        done = update / flags.updates
        if update % flags.reuse == 0:
            games.step(student.label_and_choose(1 - done, flags.exploration))
            endgames.revisit(games.batch.states)
        student.learn(flags.learning_rate * warm_up_and_decay(done), MUON, done)
    network = export_weights(student.model.policy, game)
    network.temperature = student.model.railgym_temperature
    network.actor[-1] = tuple(flags.sharpen * array for array in network.actor[-1])
    network.record = {"method": "distilled from a planner", "task": planner.record["task"], "seed": flags.seed}
    network.record |= {"steps": games.steps, "seconds": round(time.process_time() - began)}
    network.record["command"] = ["python", "recipes/distil.py", *sys.argv[1:]]
    network.record |= {"start_from": earlier.record} if earlier else {}
    return network


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("planner", help="a folder from recipes/planner.py")
    parser.add_argument("--out", required=True)
    parser.add_argument("--updates", type=int, default=16_000)
    parser.add_argument("--reuse", type=int, default=2, help="updates for each batch of new labels")
    parser.add_argument("--layers", type=int, nargs="+", default=[256, 256])
    parser.add_argument("--exploration", type=float, default=0.1)
    parser.add_argument("--learning-rate", type=float, default=2e-3)
    parser.add_argument("--endgames", type=float, default=0.85, help="the share of games that replay an endgame")
    parser.add_argument("--start-from", help="an earlier result of this recipe, with the same layers")
    parser.add_argument("--sharpen", type=float, default=1.0, help="multiplies the logits, which errors have blurred")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    torch.set_flush_denormal(True)
    with torch_threads(1):
        agents.save(distil(flags), flags.out)
