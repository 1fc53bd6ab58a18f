"""A hundred million random steps over all kinds of rule set, with the invariants checked at every step."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from measuring import show

from railgym import envs

STEPS = 100_000_000
SIZE = 512


def rule_sets() -> Iterator[tuple[str, dict[str, Any]]]:
    """Every mode, tile set and player count, with the rewards and the endings taking turns."""
    generator = np.random.default_rng(0)
    own_choo = [{"passengers": 1 + n % 9, "tickets": sorted(set(generator.choice(4, 3).tolist()))} for n in range(64)]
    own_dice = [{"colour": n * n % 5, "length": 2 + n % 3, "letter": chr(65 + n % 26)} for n in range(64)]
    extras = itertools.cycle(
        [
            {},
            {"reward": "points"},
            {"reward": "margin", "max_turns": 25},
            {"end_when_decided": True},
            {"on_illegal": "random"},
        ]
    )
    modes = [{"mode": "die"}, {"mode": "wishes"}, *({"mode": "switcher", "idle_limit": n} for n in (1, 8, None))]
    for mode, down, players, tiles in itertools.product(
        modes, (False, True), (2, 3, 4), ("standard", "mini", own_choo)
    ):
        if tiles != "mini" or players == 2:
            yield "choo_choo", mode | {"face_down": down, "num_players": players, "components": tiles} | next(extras)
    for letters, players, tiles in itertools.product(
        ("off", "next", "ascending"), range(2, 7), ("standard", "mini", own_dice)
    ):
        yield "wagon_dice", {"letters": letters, "num_players": players, "components": tiles} | next(extras)


def soak(game: str, options: dict[str, Any], steps: int, seed: int) -> int:
    """Returns the number of games that ended."""
    batch, probe = envs.make_batch(game, SIZE, seed=seed, **options), envs.make(game, **options)
    generator, at, players = np.random.default_rng(seed), batch.observation_slices, batch.num_players
    low, high = batch.observation_space.low, batch.observation_space.high
    paid, scores, left, games = np.zeros((SIZE, players)), batch.scores(), np.full(SIZE, np.inf), 0
    for step in range(steps):
        observations, masks, movers = batch.observe()
        assert (observations >= low).all() and (observations <= high).all() and masks.any(axis=1).all()
        assert (16 * observations[:, at["scores"].start] == scores[np.arange(SIZE), movers]).all()
        assert (observations[:, at["points_left"].start] <= left).all()
        probe.reset(options={"position": batch.position(step % SIZE)})  # refuses a lost or doubled tile
        assert np.array_equal(probe.last()[0]["observation"], observations[step % SIZE])
        allowed = masks | (options.get("on_illegal") == "random")
        rewards, terminated, truncated = batch.step(
            (generator.random(masks.shape, np.float32) + 2 * allowed).argmax(axis=1)
        )
        ended, before, scores = terminated | truncated, scores, batch.scores()
        assert not (terminated & truncated).any() and (scores >= before)[~ended].all() and not scores[ended].any()
        paid += rewards
        final = batch.final_scores()[ended]
        winners = (final == final.max(axis=1, keepdims=True, initial=0)).astype(float)
        won = (players * winners / winners.sum(axis=1, keepdims=True) - 1) * terminated[ended, None] / (players - 1)
        margin = (players * final - final.sum(axis=1, keepdims=True)) / (players - 1)
        assert np.allclose(
            paid[ended], {"win": won, "points": final, "margin": margin}[options.get("reward", "win")], atol=1e-4
        )
        paid[ended], games = 0, games + int(ended.sum())
        left = np.where(ended, np.inf, observations[:, at["points_left"].start])
    return games


def main() -> None:
    rules, began = list(rule_sets()), time.perf_counter()
    steps = -(-STEPS // (SIZE * len(rules)))
    games = sum(soak(game, options, steps, seed) for seed, (game, options) in enumerate(rules))
    row = (len(rules), f"{steps * SIZE * len(rules):,}", f"{games:,}", f"{time.perf_counter() - began:.0f}")
    show("Soak, with no invariant broken", ["Rule sets", "Steps", "Games ended", "Seconds"], [row])
