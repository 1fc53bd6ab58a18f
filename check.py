"""Check what you will hand in, with the very code that marks it. Use the flags that your teacher gives you.

examples:
  railgym-check choo_choo my_agent.py --mode switcher --move-seconds 1
  railgym-check choo_choo /autograder/submission --mode switcher --points 10 --gradescope results.json
"""

import sys
from collections.abc import Sequence

from railgym import arena
from railgym.arena.classroom.marking import GAMES, MOVE_SECONDS
from railgym.arena.classroom.records import MarkingResults
from railgym.arena.classroom.report import letters
from railgym.ui import cli
from railgym.ui.marking import add_marking_flags, marking_settings
from railgym.ui.outputs import Output, check_outputs
from railgym.utils import files
from railgym.utils.records import from_plain
from railgym.utils.text import printable


def _parser() -> cli.Parser:
    parser = cli.Parser(__doc__)
    add = parser.add_argument
    add("game", help="choo_choo or wagon_dice")
    add("submission", help="a script, a folder or a zip")
    add("--games", type=int, default=GAMES, metavar="N", help=f"how many to play (default: {GAMES})")
    add("--seed", type=int, default=0, help="fixes the deals (default: 0)")
    add("--move-seconds", type=float, metavar="S", help=f"the time limit for a move (default: {MOVE_SECONDS:g})")
    add("--trust-zip", action="store_true", help="open SB3 zips, which can run any code")
    add("--gradescope", metavar="FILE", help="write the verdict as the results.json of Gradescope's autograder")
    add_marking_flags(parser)
    return parser


def _command(arguments: Sequence[str] | None) -> int:
    parser = _parser()
    flags, options = parser.read(arguments)
    if flags.gradescope:
        if flags.points is None:
            raise ValueError("--gradescope needs --points")
        check_outputs([Output("gradescope", flags.gradescope)], {"submission": [flags.submission]}, [])
    settings = marking_settings(flags) | {name: getattr(flags, name) for name in ("against", "games", "trust_zip")}
    results = from_plain(arena.check(flags.game, flags.submission, **settings, **options).to_dict(), MarkingResults)
    student = results.students[0]
    is_ready = student.cause is None
    lines = [*(f"Your teacher will be told that {doubt}." for doubt in student.doubts)]
    lines.append("READY to hand in." if is_ready else f"NOT READY: {student.cause}")
    text = "\n".join([letters(results)[0].text, *map(printable, lines)])
    print(text)
    if not flags.gradescope:
        return 0 if is_ready else 1
    points = student.points or 0.0
    test = {"name": f"Games against {results.against}", "score": points, "max_score": results.points, "output": text}
    leaderboard = [{"name": "Score", "value": round(student.score or 0.0, 3)}]
    files.write_json(flags.gradescope, {"score": points, "output": text, "tests": [test], "leaderboard": leaderboard})
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.run(lambda: _command(arguments))


if __name__ == "__main__":
    sys.exit(main())
