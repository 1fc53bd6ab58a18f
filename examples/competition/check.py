"""Check what you will hand in, a script, a folder or a zip, as your teacher will: python check.py my_agent.py"""

import sys

from railgym.check import main

FLAGS = ["--mode", "switcher", "--move-seconds", "1"]  # the same as in the teacher's command


def check(path):
    """Prints a verdict, and returns whether the submission is fit to hand in."""
    return main(["choo_choo", path, *FLAGS]) == 0


if __name__ == "__main__":
    sys.exit(__doc__ if len(sys.argv) != 2 else not check(sys.argv[1]))
