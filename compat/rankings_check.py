"""Checks the files of rankings_export.py with the real rliable and marl-eval: `rankings_check.py FOLDER`.

marl-eval needs an older NumPy than railgym does, so this runs in a venv without railgym.
"""

import json
import sys
from pathlib import Path

import numpy as np
from marl_eval.plotting_tools.plotting import aggregate_scores, sample_efficiency_curves
from marl_eval.utils.data_processing_utils import create_matrices_for_rliable, data_process_pipeline
from marl_eval.utils.diagnose_data_errors import DiagnoseData
from rliable import library, metrics

METRIC = "normalised_score"


def check_rliable(algorithms: dict, matrices: dict) -> None:
    iqms, intervals = library.get_interval_estimates(matrices, lambda x: np.array([metrics.aggregate_iqm(x)]), reps=500)
    for name, algorithm in algorithms.items():
        assert np.isclose(iqms[name][0], algorithm["iqm"])
        low, high = intervals[name][:, 0]
        assert algorithm["low"] <= low and high <= algorithm["high"]  # ours is the wider one
        for other, probability in algorithm["probability_of_improvement"].items():
            assert np.isclose(metrics.probability_of_improvement(matrices[name], matrices[other]), probability)


def check_marl_eval(exported: dict, matrices: dict) -> None:
    assert all(DiagnoseData(exported).check_data()["railgym"].values())
    processed = data_process_pipeline(exported, metrics_to_normalize=[])
    final, curves = create_matrices_for_rliable(processed, "railgym", metrics_to_normalize=[])
    for name, matrix in matrices.items():
        assert np.allclose(final[f"mean_{METRIC}"][name], matrix)
    aggregate_scores(final, METRIC, metrics_to_normalize=[])
    sample_efficiency_curves(curves, METRIC, metrics_to_normalize=[])


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    ours = {entry["name"]: entry for entry in json.loads((folder / "benchmark.json").read_text())["algorithms"]}
    exported_matrices = dict(np.load(folder / "matrices.npz"))
    check_rliable(ours, exported_matrices)
    check_marl_eval(json.loads((folder / "marl-eval.json").read_text()), exported_matrices)
    print("rliable and marl-eval agree with railgym.")
