"""Check what you will hand in, a script, a folder or a zip, as the tournament will: python check.py my_agent.py"""

import shutil
import sys
import tempfile
from pathlib import Path

from railgym import arena

RULES = {"mode": "switcher", "move_seconds": 1.0}  # the same as in the tournament's command
RIVALS = ["random", "greedy"]
GAMES = 60  # against each


def check(path):
    """Prints a verdict, and returns whether the submission is fit to hand in."""
    path = Path(path).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        # Your teacher gets only what you hand in, so it is played from a copy, without the files beside it.
        submissions, feedback = Path(scratch, "submissions"), Path(scratch, "feedback")
        submissions.mkdir()
        try:
            (shutil.copytree if path.is_dir() else shutil.copy)(path, submissions / path.name)
            results = arena.evaluate("choo_choo", [submissions, *RIVALS], GAMES, field=True, **RULES)
        except (ValueError, OSError) as error:
            print(f"NOT READY: {error}")
            return False
        results.save_feedback(feedback)
        print(next(feedback.iterdir()).read_text(encoding="utf-8"))
    yours = results.agents[0]
    for rival in yours.versus:
        name, score = results.agents[rival["agent"]].name, rival["score"]
        print(f"Against {name}: {score['mean']:.2f} ({score['low']:.2f} to {score['high']:.2f})")
    print(f"NOT READY: it forfeited {yours.forfeits} games." if yours.forfeits else "READY to hand in.")
    return not yours.forfeits


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack the letters that your agent prints
    sys.exit(__doc__ if len(sys.argv) != 2 else not check(sys.argv[1]))
