"""Teach a network the action values of `optimal` or `search`, on positions from its own games."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn

from railgym import agents
from railgym.agents.networks.mlp import SYMMETRIC, Network, make_encoder
from railgym.envs.adapters.players import Decisions
from railgym.training.self_play import SelfPlayEnv, SelfPlaySettings

BATCH, MEMORY, GAMES = 1024, 400_000, 2048
REGRET_UNIT = 0.002  # a loss of this much "win" reward weighs as much as one nat
SHARPNESS = 40  # the soft target's temperature is a position's mean gap to the best action, divided by this


def stack(widths: list[int]) -> nn.Sequential:
    layers = [module for pair in zip(widths, widths[1:]) for module in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def arrays(network: nn.Sequential) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(layer.weight.detach().numpy().copy(), layer.bias.detach().numpy().copy()) for layer in network[::2]]


def distil(flags: argparse.Namespace) -> Network:
    task = agents.tasks()[flags.task]
    game, generator = task.rules(), np.random.default_rng(flags.seed)
    encoder, greedy = make_encoder(SYMMETRIC, game), agents.load("greedy")
    teacher = agents.load("search", nodes=flags.nodes) if flags.nodes else agents.load("optimal")
    torch.manual_seed(flags.seed)
    actor, critic = (
        stack([encoder.num_features, *flags.layers, encoder.num_outputs]),
        stack([encoder.num_features, 32, 1]),
    )
    optimizer = torch.optim.AdamW([*actor.parameters(), *critic.parameters()], weight_decay=0.01, fused=True)
    env = SelfPlayEnv(game, SelfPlaySettings(), flags.seed, [], GAMES)
    inputs, values, stored = torch.zeros(MEMORY, encoder.num_features), torch.zeros(MEMORY, encoder.num_outputs), 0

    def play_and_label(labelled: int, by_student: bool) -> None:
        nonlocal stored
        decisions = Decisions(game, env.batch.states.copy(), generator.bit_generator.random_raw(GAMES))
        observations, masks = game.observe(decisions.states)
        features, order = encoder.encode(observations)
        rows = generator.choice(GAMES, labelled, replace=False)
        # Where the result is settled, all actions tie. A trace of greed keeps the student taking tiles.
        rated = teacher.q_values(decisions.subset(rows)) + 2e-4 * greedy.q_values(decisions.subset(rows))
        canonical = np.full((labelled, encoder.num_outputs), -np.inf, np.float32)
        np.put_along_axis(canonical, order[rows], rated, axis=1)
        slots = torch.arange(stored, stored + labelled) % MEMORY
        inputs[slots], values[slots], stored = (
            torch.from_numpy(features[rows]),
            torch.from_numpy(canonical),
            stored + labelled,
        )
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            outputs = np.take_along_axis(actor(torch.from_numpy(features)).float().numpy(), order, axis=1)
        noisy = np.where(masks, outputs + generator.gumbel(size=masks.shape), -np.inf).argmax(axis=1)
        env.step(noisy if by_student else greedy.decide(decisions))

    for _ in range(300):  # until the games are out of step with each other
        play_and_label(64, by_student=False)
    began = time.monotonic()
    for update in range(flags.updates):
        done = update / flags.updates
        if update % flags.reuse == 0:
            play_and_label(BATCH, by_student=done > 0.1)
        rows = torch.randint(min(stored, MEMORY), (BATCH,))
        features, rated = inputs.index_select(0, rows), values.index_select(0, rows)
        legal, best = rated > -1e9, rated.amax(dim=1, keepdim=True)
        gaps = torch.where(legal, best - rated, 0)
        temperature = gaps.sum(dim=1, keepdim=True) / legal.sum(dim=1, keepdim=True) / SHARPNESS + 1e-7
        target = torch.where(legal, -(gaps / temperature).clamp(max=30), -1e4).softmax(dim=1)
        with torch.autocast("cpu", torch.bfloat16):
            logits, value = actor(features), critic(features)
        log_probs = torch.where(legal, logits.float(), -1e4).log_softmax(dim=1)
        regret = (log_probs.softmax(dim=1) * gaps).sum(dim=1).mean()
        imitation = -(target * log_probs).sum(dim=1).mean()
        loss = regret / REGRET_UNIT + (1.1 - done) * imitation + (value.float() - best).square().mean()
        optimizer.param_groups[0]["lr"] = flags.learning_rate * min(20 * done + 0.01, 1 - done)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(actor.parameters(), 1.0, foreach=True)
        optimizer.step()
    record = {"method": f"distilled from {teacher.name}", "task": task.name, "seed": flags.seed, "steps": stored}
    record |= {"seconds": round(time.monotonic() - began), "command": ["python", "recipes/distil.py", *sys.argv[1:]]}
    return Network(game, SYMMETRIC, "ReLU", arrays(actor), arrays(critic), record)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=agents.tasks())
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--nodes", type=int, default=0, help="search's budget; 0 makes optimal the teacher")
    parser.add_argument("--updates", type=int, default=20_000)
    parser.add_argument("--reuse", type=int, default=3, help="updates for each batch of new labels")
    parser.add_argument("--layers", type=int, nargs="+", default=[256, 256, 128])
    parser.add_argument("--learning-rate", type=float, default=3e-3)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    with threadpool_limits(1, user_api="blas"):
        agents.save(distil(flags), flags.out)
