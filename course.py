"""Copy the lessons, the templates and the example learners out of the package, into a folder of yours.

examples:
  railgym-course my-course
  railgym-course my-course --solutions
"""

import shutil
import sys
from pathlib import Path

from railgym.ui import cli
from railgym.utils import files

EXAMPLES = Path(__file__).with_name("examples")


def _parser() -> cli.Parser:
    parser = cli.Parser(__doc__)
    parser.add_argument("folder", type=Path, help="it is made if it is missing; a file that is already there is kept")
    parser.add_argument("--solutions", action="store_true", help="also copy the solutions to the homework")
    return parser


@cli.command
def main(words: list[str]) -> None:
    flags = _parser().parse_args(words)
    patterns = ["*.py", "competition/*.py", "gradescope/*", "tiles/*.toml", *(["solutions/*.py"] * flags.solutions)]
    copied = 0
    for source in sorted(path for pattern in patterns for path in EXAMPLES.glob(pattern)):
        target = flags.folder / source.relative_to(EXAMPLES)
        if not target.exists():
            with files.atomic_write(target) as file:
                file.write(source.read_bytes())
            if source.parent.name == "gradescope":  # its scripts must be executable
                shutil.copymode(source, target)
            copied += 1
    cli.say(f"Copied {copied} files into {flags.folder}. The first lesson is 1_aec_loop.py.")


if __name__ == "__main__":
    sys.exit(main())
