"""Play agents against each other, with the seats rotated.

An agent is random, greedy, search, planner, optimal, equilibrium, pretrained, a run folder, module:factory,
file.py:factory, or a folder of submissions. Put NAME= in front to name it.

Each of these flags chooses another job. Put --help beside it to see that job's flags.

    --benchmark       score an agent on the task suite, or compare the algorithms in folders of runs
    --marks           mark a class's submissions against a fixed agent
    --exploitability  measure what a best response gains against an agent

examples:
  railgym-evaluate wagon_dice runs/a greedy random --games 2000 --json out.json
  railgym-evaluate wagon_dice runs/a optimal --regret
  railgym-evaluate wagon_dice pretrained greedy --num-players 4 --luck
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

from railgym import arena
from railgym.agents.planning.cache import cache_folder
from railgym.arena.results import FIGURES, watching
from railgym.ui import cli
from railgym.ui.cli import Output, add_output, check_outputs, write_outputs

BENCHMARK = """Score an agent on the task suite, or compare the algorithms in folders of runs.

examples:
  railgym-evaluate --benchmark runs/ladder --cross-play --html out.html
  railgym-evaluate --benchmark runs/mine published --cross-play --plot curves.pdf --figure curves
"""
MARKS = """Mark each student's agent by its score against a fixed agent.

examples:
  railgym-evaluate choo_choo download.zip --mode switcher --marks marks.csv --gradebook in.csv out.csv --points 10
"""
EXPLOITABILITY = """Measure what one seat gains by playing its best, while all the others keep the agent's play.

examples:
  railgym-evaluate choo_choo runs/a --exploitability --endgame 6 --html out.html
"""


def _job_parser(description: str | None) -> cli.Parser:
    """With the flags of every job. A flag that is no output is an argument of the job's function in `arena`."""
    parser = cli.Parser(description, keeps_defaults=False)
    for kind in ("json", "csv", "html"):
        add_output(parser, kind, f"also write the results as {kind.upper()}")
    parser.add_argument("--seed", type=int, help="fixes the dice and the agents' ties (default: 0, or stored scores')")
    parser.add_argument("--trust-zip", action="store_true", help="open SB3 zips, which can run any code")
    return parser


def _add_journal_flags(parser: cli.Parser) -> None:
    add, folder = parser.add_argument, cache_folder() / "journals"
    add("--resume", action="store_true", help="carry on after an interruption; games of your own code start again")
    add("--journal", default=folder, metavar="FOLDER", help="where progress is kept for --resume (default: the cache)")


def _add_match_flags(parser: cli.Parser) -> None:
    add = parser.add_argument
    add("--regret", action="store_true", help="also measure the distance from perfect play, where it is known")
    add("--luck", action="store_true", help="also give the score with the luck subtracted, and estimated regret")
    add("--move-seconds", type=float, metavar="S", help="an agent that needs more CPU time for a move forfeits")
    _add_journal_flags(parser)
    cli.add_worker_flags(parser)


def _parser() -> cli.Parser:
    parser = _job_parser(__doc__)
    add = parser.add_argument
    add("game", help="choo_choo or wagon_dice")
    add("agents", nargs="+", metavar="agent", help="two or more, or a class's download")
    add("--games", type=int, metavar="N", help="for each pairing or table, in whole rotations (default: 1000)")
    add("--total-games", type=int, metavar="N", help="instead, about this many in all, at sampled tables")
    add("--field", action="store_true", help="only the first agent against a table of each of the others")
    add("--replays", metavar="FOLDER", help="save the first games of each table as replays")
    add("--replay-games", type=int, metavar="N", help="how many, in whole rotations (default: one rotation)")
    add("--game-log", metavar="FILE", help="write a CSV file with a row for each game and seat")
    _add_match_flags(parser)
    parser.add_rule_flags()
    return parser


def _benchmark_parser() -> cli.Parser:
    parser = _job_parser(BENCHMARK)
    add, add_list = parser.add_argument, functools.partial(parser.add_argument, nargs="+", action="extend")
    add_list("--benchmark", dest="agent", help="an agent; or folders of runs, their stored JSON files and published")
    add_list("--tasks", metavar="TASK", help="only these tasks, or those of a suite: all or ladder-v1")
    add_list("--opponents", metavar="AGENT", help="whom it plays (default: greedy-v0 pretrained-v1), besides optimal")
    add("--games", type=int, metavar="N", help="on each task, against each opponent (default: 6000)")
    add("--cross-play", action="store_true", help="let the runs play each other, and the published networks")
    add("--exploitability", action="store_true", help="also measure what a best response gains against each run")
    add("--endgame", type=int, metavar="TILES", help="it takes over with this many left (default: set by the task)")
    add_output(parser, "plot", "draw a figure as PNG, SVG or PDF, and print its caption")
    add("--figure", action="append", choices=FIGURES, help="which figure, once for each --plot (default: ranking)")
    add_output(parser, "curves", "write a CSV file with a row for each measurement in training")
    add_output(parser, "marl_eval", "export a sweep by --steps as JSON for marl-eval")
    _add_match_flags(parser)
    return parser


def _marks_parser() -> cli.Parser:
    parser = _job_parser(MARKS)
    add = parser.add_argument
    add("game", help="choo_choo or wagon_dice")
    add("submissions", nargs="+", metavar="download", help="a platform's download, or a folder or zip of submissions")
    add_output(parser, "marks", "write the marks sheet as CSV")
    add_output(parser, "feedback", "write a text for each student into this folder; NAME.zip is the upload", "FOLDER")
    add("--due", metavar="TIME", help="the deadline, as in '2027-01-15 23:59', for Blackboard and Gradescope")
    add("--gradebook", nargs=2, metavar=("IN", "OUT"), help="copy the platform's export, with the points filled in")
    add("--column", metavar="HEADING", help="its column for the points, where several could take them")
    add("--feedback-column", metavar="HEADING", help="also write a few sentences into this column")
    add("--workers", type=int, metavar="N", help="how many students play at once")
    _add_journal_flags(parser)
    cli.add_marking_flags(parser)
    return parser


def _exploitability_parser() -> cli.Parser:
    parser = _job_parser(EXPLOITABILITY)
    add = parser.add_argument
    add("game", help="choo_choo or wagon_dice")
    add("agent", help="it fills all the seats")
    add("--exploitability", action="store_true", help="chooses this job")
    add("--games", type=int, metavar="N", help="the openings or endgames to solve (default: set by the rules)")
    add("--endgame", type=int, metavar="TILES", help="it takes over with this many left (default: set by the rules)")
    add("--max-positions", type=int, metavar="N", help="for each worker (default: 10 million)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--exploiter", metavar="AGENT", help="this agent plays the responder's seat until the endgame")
    add("--exploit-minutes", type=float, metavar="M", help="instead, train such an agent for this long, into runs/")
    cli.add_worker_flags(parser)
    parser.add_rule_flags()
    return parser


def _play(job: Callable[..., arena.Results], settings: dict[str, Any], outputs: list[Output], **writers: Any) -> None:
    """Call a job's function, and print and write its reports. Its journal stays until all of them are written."""
    with watching(resume=settings.pop("resume", False)) as tournaments:
        results = job(**settings)
        failed = write_outputs(results, outputs, writers)
        print(results)
        if failed or any(tournament.lost_its_log for tournament in tournaments):
            advice = "to get the missing reports, correct their paths and run the command again"
            raise ValueError(f"{advice} with --resume" if "journal" in settings else advice)


def _tournament(settings: dict[str, Any], outputs: list[Output]) -> None:
    check_outputs(outputs, settings, settings["agents"])
    _play(arena.evaluate, settings, outputs)


def _benchmark(settings: dict[str, Any], outputs: list[Output]) -> None:
    check_outputs(outputs, settings, settings["agent"] + settings.get("opponents", []))
    if {output.name for output in outputs} & {"plot", "curves", "marl_eval"} and cli.is_one_agent(settings["agent"]):
        raise ValueError("--plot, --curves and --marl-eval need a folder of runs; for one run, name its parent")
    plots = [output.path for output in outputs if output.name == "plot"]
    figures = settings.pop("figure", [FIGURES[0]] * len(plots))
    if len(figures) != len(plots):
        raise ValueError("give one --figure for each --plot, in the same order")

    def save_plot(results: arena.Results, path: str) -> None:
        cli.say(f"The caption of {path}: {results.save_plot(path, figures[plots.index(path)])}")

    _play(arena.benchmark, settings, outputs, plot=save_plot)


def _marks(settings: dict[str, Any], outputs: list[Output]) -> None:
    export, upload = settings.pop("gradebook", (None, None))
    columns = {name: settings.pop(name, None) for name in ("column", "feedback_column")}
    if export:
        outputs.insert(0, Output("gradebook", upload))  # the other reports include what it shows
        cli.check_gradebook(export, columns, settings)
    check_outputs(outputs, settings, [*settings["submissions"], settings.get("against")], export)

    def save_gradebook(results: arena.Results, path: str) -> None:
        results.save_gradebook(export, path, **columns)

    _play(arena.mark, settings, outputs, gradebook=save_gradebook)


def _exploitability(settings: dict[str, Any], outputs: list[Output]) -> None:
    del settings["exploitability"]
    check_outputs(outputs, settings, [settings["agent"], settings.get("exploiter")])
    if (minutes := settings.pop("exploit_minutes", None)) is not None:
        from railgym.training.run import train_exploiter

        # Two games check all the settings before the training, and show whether an exploiter has anything to do.
        few = {"exploiter": settings["agent"], "games": min(settings.get("games", 2), 2)}
        trial = arena.exploitability(**settings | few)
        if trial["endgame"] is not None:
            settings["exploiter"] = train_exploiter(trial, settings["agent"], settings.get("trust_zip", False), minutes)
    _play(arena.exploitability, settings, outputs)


JOBS = {  # --exploitability comes after --benchmark, which has a flag of that name
    "--benchmark": (_benchmark_parser, _benchmark),
    "--marks": (_marks_parser, _marks),
    "--exploitability": (_exploitability_parser, _exploitability),
}


@cli.command
def main(words: list[str]) -> None:
    flags = {word.partition("=")[0] for word in words}
    make_parser, job = next((JOBS[flag] for flag in JOBS if flag in flags), (_parser, _tournament))
    settings = vars(make_parser().parse_intermixed_args(["--help"] if flags & {"-h", "--help"} else words))
    job(settings, settings.pop("outputs", []))


if __name__ == "__main__":
    sys.exit(main())
