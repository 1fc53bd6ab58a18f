"""Check a submission under the competition's rules: python check.py my_agent.py"""

import sys

from railgym import arena

MOVE_SECONDS = 1.0


def check(path):
    """Prints a verdict, and returns whether the file is fit to hand in."""
    entrants = [("yours", f"{path}:make_agent"), "random", "greedy"]
    try:
        results = arena.evaluate("choo_choo", entrants, 100, field=True, mode="switcher", move_seconds=MOVE_SECONDS)
    except ValueError as error:
        print(f"NOT READY: {error}")
        return False
    yours = results.agents[0]
    for rival in yours.versus:
        score = rival["score"]
        print(f"Against {entrants[rival['agent']]}: {score['mean']:.2f} ({score['low']:.2f} to {score['high']:.2f})")
    print(
        f"NOT READY: it forfeited {yours.forfeits} games. The first cause: {yours.fault}"
        if yours.forfeits
        else "READY to hand in."
    )
    return not yours.forfeits


if __name__ == "__main__":
    sys.exit(__doc__ if len(sys.argv) != 2 else not check(sys.argv[1]))
