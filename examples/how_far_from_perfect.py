"""How far is a `value` run of dice-2p from perfect play? python examples/how_far_from_perfect.py RUN [GAMES]"""

import sys
from pathlib import Path

from railgym import arena


def report(run, games=1000):
    agents = {"perfect play": "optimal", "the planner": run / "planner", "the policy": run, "greedy": "greedy"}
    results = arena.evaluate("wagon_dice", agents, games, field=True, regret=True)
    results.save_html(run / "report.html")
    print(f"A report with the worst moves is in {run / 'report.html'}.")
    print(f"To play against your agent: {sys.executable} -m railgym.play wagon_dice human {run / 'planner'} --hints\n")
    print("Against perfect play, the best possible score is 0.5.")
    for agent in reversed(results.agents[1:]):
        score = agent.regret["score"]
        interval = f"{score['low']:.4f} to {score['high']:.4f}"
        print(f"{agent.name:>12} scores {score['mean']:.4f} ({interval}): {0.5 - score['mean']:.4f} from perfect.")


if __name__ == "__main__":
    sys.exit(report(Path(sys.argv[1]), *map(int, sys.argv[2:])) if len(sys.argv) in (2, 3) else __doc__)
