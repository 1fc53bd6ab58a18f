"""Check what you will hand in, with the very code that marks it. Use the flags that your teacher gives you.

examples:
  railgym-check choo_choo my_agent.py --mode switcher --move-seconds 1
  railgym-check choo_choo /autograder/submission --mode switcher --points 10 --gradescope results.json
"""

import sys
import tempfile
from pathlib import Path

from railgym import arena
from railgym.ui.cli import Output, Parser, add_marking_flags, check_outputs, command
from railgym.utils import files, printable


def _parser() -> Parser:
    parser = Parser(__doc__, keeps_defaults=False)
    add = parser.add_argument
    add("game", help="choo_choo or wagon_dice")
    add("submission", help="a script, a folder or a zip")
    add("--seed", type=int, help="fixes the deals (default: 0)")
    add("--trust-zip", action="store_true", help="open SB3 zips, which can run any code")
    add("--gradescope", metavar="FILE", help="write the verdict as the results.json of Gradescope's autograder")
    add_marking_flags(parser)
    return parser


@command
def main(words: list[str]) -> int:
    settings = vars(_parser().parse_args(words))
    if output := settings.pop("gradescope", None):
        if "points" not in settings:
            raise ValueError("--gradescope needs --points")
        check_outputs([Output("gradescope", output)], settings, [settings["submission"], settings.get("against")])
    results = arena.check(**settings)
    student = results["students"][0]
    with tempfile.TemporaryDirectory() as folder:
        results.save_feedback(folder)
        letter = min(Path(folder).iterdir()).read_text("utf-8")
    lines = [f"Your teacher will be told that {doubt}." for doubt in student["doubts"]]
    lines.append(f"NOT READY: {student['cause']}" if student.get("cause") else "READY to hand in.")
    text = "\n".join([letter, *map(printable, lines)])
    print(text)
    if not output:
        return 1 if student.get("cause") else 0
    if student["score"] is None:  # Gradescope takes no result without a score
        text = f"NOT MARKED: this work finished no game, so the 0 only stands in for a mark.\n\n{text}"
    verdict = {"score": student["points"] or 0.0, "output": text, "output_format": "text"}
    test = verdict | {"name": f"Games against {results['against']}", "max_score": results["points"]}
    leaderboard = [] if student["score"] is None else [{"name": "Score", "value": round(student["score"], 3)}]
    files.write_json(output, verdict | {"tests": [test], "leaderboard": leaderboard})
    return 0


if __name__ == "__main__":
    sys.exit(main())
