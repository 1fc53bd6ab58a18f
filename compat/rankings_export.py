"""Trains a tiny grid, and writes what rankings_check.py gives to rliable and marl-eval: `rankings_export.py FOLDER`."""

import sys
from pathlib import Path

import numpy as np

from railgym import arena, train

if __name__ == "__main__":
    out = Path(sys.argv[1])
    sweep = "--algorithms ppo dqn --tasks wishes-2p wishes-3p --seeds 1 2 3 --steps 40000 --set eval_games=200"
    assert train.main([*sweep.split(), "--out", str(out / "runs")]) == 0
    results = arena.benchmark(out / "runs", 600)
    results.save_json(out / "benchmark.json")
    results.save_marl_eval(out / "marl-eval.json")
    np.savez(out / "matrices.npz", **results.score_matrices())
