"""The runs by the clock in docs/results.md, for the seeds 1 to 3: python recipes/learners.py eight value 2"""

import sys
import tempfile

from railgym import arena
from railgym.train import train

TILES = ["1:01", "3:01", "2:02", "3:02", "1:12", "2:12", "1:012", "4:012"]  # passengers:tickets
EIGHT = [{"passengers": int(tile[0]), "tickets": [int(ticket) for ticket in tile[2:]]} for tile in TILES]
RULES = {
    "eight": ("choo_choo", {"mode": "wishes", "num_players": 3, "components": EIGHT}),
    "dice": ("wagon_dice", {}),
}


def trial(study, algorithm, minutes, seed):
    """On the eight tiles its exploitability, and in Wagon Dice its score against `optimal`."""
    game, options = RULES[study]
    with tempfile.TemporaryDirectory() as out:
        train(game, algorithm=algorithm, minutes=minutes, seed=seed, settings={"evaluations": 0}, out=out, **options)
        if study == "eight":
            return arena.exploitability(game, out, endgame=len(TILES), games=100, seed=2026)["exploitability"]
        return arena.evaluate(game, [out, "optimal"], 2000, regret=True, seed=2026).agents[0].regret["score"]


if __name__ == "__main__":
    for seed in map(int, sys.argv[4:] or (1, 2, 3)):
        figure = trial(sys.argv[1], sys.argv[2], float(sys.argv[3]), seed)
        print(f"seed {seed}: {figure['mean']:.4f} ({figure['low']:.4f} to {figure['high']:.4f})", flush=True)
