"""Play agents against each other, with the seats rotated.

An agent is random, greedy, search, planner, optimal, pretrained, a run folder, module:factory, file.py:factory, or a
folder of submissions. Put NAME= in front to name it.

examples:
  railgym-evaluate wagon_dice runs/a greedy random --games 2000 --json out.json
  railgym-evaluate wagon_dice runs/a optimal --regret
  railgym-evaluate wagon_dice pretrained greedy --num-players 4 --luck
  railgym-evaluate choo_choo download.zip --mode switcher --marks marks.csv --gradebook in.csv out.csv --points 10
  railgym-evaluate choo_choo runs/a --exploitability --endgame 6 --html out.html
  railgym-evaluate --benchmark runs/ladder --cross-play --html out.html
  railgym-evaluate --benchmark runs/mine published-v2 --plot plot.png
"""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from railgym.agents.planning.cache import cache_folder
from railgym.agents.responses.sizes import MAX_POSITIONS
from railgym.agents.source import AgentSource, parse_agent, parse_agents
from railgym.arena.api.benchmark import make_benchmark, parse_opponents
from railgym.arena.api.evaluate import make_tournament
from railgym.arena.api.exploitability import enter_alone
from railgym.arena.api.jobs import Job, play
from railgym.arena.api.mark import make_marking
from railgym.arena.api.results import Results, plot_format
from railgym.arena.benchmarking.benchmark import OPPONENTS
from railgym.arena.benchmarking.grid import check_for_marl_eval
from railgym.arena.benchmarking.inputs import read_inputs
from railgym.arena.benchmarking.plan import DEFAULT_GAMES
from railgym.arena.classroom.gradebook import Gradebook
from railgym.arena.classroom.letters import is_for_upload
from railgym.arena.classroom.marking import GAMES
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.workers import Workers
from railgym.arena.exploitation.measure import Measurement
from railgym.arena.tournament.tournament import Tournament
from railgym.training.exploiter import train_exploiter
from railgym.training.run_folder import new_run_folder
from railgym.ui import cli
from railgym.ui.marking import add_marking_flags, marking_settings
from railgym.ui.outputs import Output, check_outputs, named_outputs, write_outputs

_REPORTS = ("json", "csv", "html")
_OUTPUTS = (*_REPORTS, "marks", "plot", "marl_eval")


def _parser() -> cli.Parser:
    parser = cli.Parser(__doc__)
    add = parser.add_argument
    add("game", nargs="?", help="choo_choo or wagon_dice")
    add("agents", nargs="*", metavar="agent", help="two or more; one for --exploitability; or a class's download")
    add("--games", type=int, metavar="N", help="for each pairing or table, in whole rotations (default: 1000)")
    add("--total-games", type=int, metavar="N", help="instead, about this many in all, at sampled tables")
    add("--field", action="store_true", help="only the first agent against a table of each of the others")
    add("--regret", action="store_true", help="also measure the distance from perfect play, where it is known")
    add("--luck", action="store_true", help="also give the score with the luck subtracted, and estimated regret")
    add("--seed", type=int, default=0, help="fixes the dice and the agents' ties (default: 0)")
    add("--move-seconds", type=float, metavar="S", help="an agent that takes longer, or exits, forfeits")
    add("--trust-zip", action="store_true", help="open SB3 zips, which can run any code")
    add("--resume", action="store_true", help="carry on after an interruption; games of your own code start again")
    add("--journal", metavar="FOLDER", help="where progress is kept for --resume (default: the cache)")
    cli.add_worker_flags(parser)
    add = parser.add_argument_group("reports").add_argument
    for kind in _REPORTS:
        add(f"--{kind}", action="append", metavar="FILE", help=f"also write the results as {kind.upper()}")
    add("--replays", metavar="FOLDER", help="save the first games of each table as replays")
    add("--replay-games", type=int, default=1, metavar="N", help="how many, in whole rotations (default: one rotation)")
    add("--game-log", metavar="FILE", help="write a CSV file with a row for each game and seat")
    group = parser.add_argument_group("a class's submissions")
    add = group.add_argument
    add("--marks", action="append", metavar="FILE", help="mark each against a fixed agent, and write the sheet as CSV")
    add("--marks-games", type=int, default=GAMES, metavar="N", help=f"how many games for each (default: {GAMES})")
    add("--feedback", metavar="FOLDER", help="write a text for each student; NAME.zip makes the platform's upload")
    add_marking_flags(group)
    add("--due", metavar="TIME", help="the deadline, as in '2027-01-15 23:59', for Blackboard and Gradescope")
    add("--gradebook", nargs=2, metavar=("IN", "OUT"), help="copy the platform's export, with the points filled in")
    add("--column", metavar="HEADING", help="its column for the points, where several could take them")
    add("--feedback-column", metavar="HEADING", help="also write a few sentences into this column")
    add = parser.add_argument_group("exploitability").add_argument
    add(
        "--exploitability", action="store_true", help="measure what a best response gains against an agent, or each run"
    )
    add("--endgame", type=int, metavar="TILES", help="it takes over with this many left (default: set by the rules)")
    add("--exploiter", metavar="AGENT", help="this agent plays the responder's seat until the endgame")
    add("--exploit-minutes", type=float, metavar="M", help="instead, train such an agent for this long, into runs/")
    add("--max-positions", type=int, default=MAX_POSITIONS, metavar="N", help="for each worker (default: 10 million)")
    add = parser.add_argument_group("the benchmark").add_argument
    meaning = f"an agent, or folders of runs to compare by algorithm, for {DEFAULT_GAMES} games on each task"
    add(
        "--benchmark",
        nargs="+",
        action="extend",
        metavar="AGENT",
        help=f"{meaning}; published-v2 or a JSON file adds stored runs",
    )
    add("--plot", action="append", metavar="FILE", help="draw the algorithms' comparison as PNG, SVG or PDF")
    add("--marl-eval", action="append", metavar="FILE", help="export a sweep by --steps as JSON for marl-eval")
    add("--cross-play", action="store_true", help="also let the algorithms' runs play each other")
    add(
        "--tasks",
        nargs="+",
        action="extend",
        metavar="TASK",
        help="only these tasks, or those of a suite: all or ladder-v1",
    )
    add(
        "--opponents",
        nargs="+",
        action="extend",
        metavar="AGENT",
        help=f"whom it plays (default: {' '.join(OPPONENTS)}); optimal is added if solved (with --regret, if slowly)",
    )
    return parser


def _shared_settings(flags: argparse.Namespace) -> dict[str, Any]:
    settings = {name: getattr(flags, name) for name in ("games", "seed", "move_seconds", "regret", "luck")}
    return settings | {"journal": flags.journal or cache_folder() / "journals"}


def _check_outputs(parser: cli.Parser, flags: argparse.Namespace, agents: Sequence[AgentSource]) -> None:
    inputs = {"components": [getattr(flags, "components", "")]}
    outputs = named_outputs(flags, _OUTPUTS) + ([Output("game_log", flags.game_log)] if flags.game_log else [])
    if flags.gradebook:
        inputs["gradebook_export"] = flags.gradebook[:1]
        outputs.append(Output("gradebook", flags.gradebook[1]))
    is_zip = flags.feedback and is_for_upload(flags.feedback)
    outputs += [Output("feedback", flags.feedback)] if is_zip else []
    check_outputs(outputs, inputs, agents, flags.replays, flags.journal, None if is_zip else flags.feedback)


def _measurement(parser: cli.Parser, flags: argparse.Namespace, options: dict[str, Any]) -> Job:
    if len(flags.agents) != 1 or flags.marks or flags.feedback:
        raise ValueError("--exploitability is of one agent, which fills all seats; it takes no --marks or --feedback")
    if flags.exploiter is not None and flags.exploit_minutes is not None:
        raise ValueError("give --exploiter or --exploit-minutes, not both")
    source, *exploiters = parse_agents([*flags.agents, *filter(None, [flags.exploiter])], flags.trust_zip)
    _check_outputs(parser, flags, [source, *exploiters])
    game, entrant = enter_alone(flags.game, source, options)
    settings = {name: getattr(flags, name) for name in ("endgame", "games", "seed", "max_positions", "workers")}
    if flags.exploit_minutes is not None:
        # This checks all else first, and shows whether an exploiter is needed.
        trial = Measurement(game, entrant, exploiter=Entrant.of(source), **settings)
        if trial.starts.endgame is None:
            return trial
        settings["endgame"], out = trial.starts.endgame, new_run_folder("exploiter")
        cli.say(f"Training an exploiter into {out}")
        train_exploiter(game, entrant, flags.exploit_minutes, flags.seed, out)
        exploiters = parse_agents([out])
    return Measurement(game, entrant, exploiter=Entrant.of(exploiters[0]) if exploiters else None, **settings)


def _marking(parser: cli.Parser, flags: argparse.Namespace, options: dict[str, Any], agents: list[AgentSource]) -> Job:
    if flags.gradebook and flags.points is None:
        raise ValueError("--gradebook needs --points, the most that a student can get")
    if flags.cluster:
        raise ValueError("marking runs on this machine, without --cluster; and give --games or --marks-games, not both")
    against = parse_agent(flags.against, flags.trust_zip)
    _check_outputs(parser, flags, [*agents, against])
    settings = marking_settings(flags) | {"due": flags.due, "journal": _shared_settings(flags)["journal"]}
    games = flags.marks_games if flags.games is None else flags.games
    marking = make_marking(flags.game, agents, against, options, games=games, **settings)
    if flags.gradebook:
        students = [(own.upload.platform, own.upload.id) for own in marking.found.submissions]
        Gradebook(flags.gradebook[0], students, flags.column, flags.feedback_column)
    return marking


def _tournament(parser: cli.Parser, flags: argparse.Namespace, options: dict[str, Any]) -> Job:
    agents = parse_agents(flags.agents, flags.trust_zip)
    if flags.marks or flags.gradebook or flags.feedback or flags.points is not None:
        return _marking(parser, flags, options, agents)
    _check_outputs(parser, flags, agents)
    own = {name: getattr(flags, name) for name in ("total_games", "field", "replays", "replay_games")}
    own["game_log"] = flags.game_log
    tournament = make_tournament(flags.game, agents, options, **own, **_shared_settings(flags))
    return tournament


def _benchmark(parser: cli.Parser, flags: argparse.Namespace, options: dict[str, Any]) -> Job:
    if flags.game or options or flags.total_games or flags.field or flags.replays:
        raise ValueError("--benchmark has its own games and rules; choose among them with --tasks")
    if flags.marks or flags.feedback:
        raise ValueError("--marks and --feedback are for a folder of submissions, not for --benchmark")
    inputs = read_inputs(flags.benchmark, flags.trust_zip)
    opponents = parse_opponents(flags.opponents or OPPONENTS, flags.trust_zip)
    _check_outputs(parser, flags, [*inputs.named, *opponents.values()])
    own = {name: getattr(flags, name) for name in ("exploitability", "endgame", "cross_play")}
    benchmark = make_benchmark(inputs, opponents, task_names=flags.tasks, **own, **_shared_settings(flags))
    if (flags.plot or flags.marl_eval) and not benchmark.plan.algorithms:
        raise ValueError("--plot and --marl-eval compare algorithms, so --benchmark needs folders of runs")
    for path in flags.plot or []:
        plot_format(path)
    if flags.marl_eval:
        check_for_marl_eval(benchmark.plan.algorithms)
    return benchmark


def _write_reports(flags: argparse.Namespace, results: Results) -> list[Output]:
    """Returns those that could not be written."""
    reports, notes = named_outputs(flags, _OUTPUTS), list[str]()
    writers = {kind: getattr(results, f"save_{kind}") for kind in (*_OUTPUTS, "feedback")}
    if flags.feedback:
        reports.append(Output("feedback", flags.feedback))
    if flags.gradebook:
        columns = {"column": flags.column, "feedback_column": flags.feedback_column}
        writers["gradebook"] = lambda path: notes.extend(results.save_gradebook(flags.gradebook[0], path, **columns))
        reports.append(Output("gradebook", flags.gradebook[1]))
    failed = write_outputs(reports, writers)
    print(results, *notes, sep="\n")
    return failed


def _how_to_resume(job: Job) -> str:
    if not job.may_change:
        return "To carry on, run the same command with --resume."
    return (
        f"railgym cannot tell whether the code and files of {', '.join(job.may_change[:3])} stay the same, "
        "so a contest with such an agent starts again, even with --resume."
    )


def _command(arguments: Sequence[str] | None) -> None:
    parser = _parser()
    flags, options = parser.read(arguments)
    workers = Workers(flags.workers, flags.cluster)
    if flags.benchmark is not None:
        job = _benchmark(parser, flags, options)
    elif flags.game is None or flags.tasks or flags.opponents or flags.plot or flags.marl_eval:
        others = "--tasks, --opponents, --plot and --marl-eval"
        raise ValueError(f"name a game and its agents, or pass --benchmark, which {others} go with")
    else:
        job = _measurement(parser, flags, options) if flags.exploitability else _tournament(parser, flags, options)
    is_measurement = isinstance(job, Measurement)
    job.solve()
    cli.say(job.announcement())
    try:
        results = play(job, workers, flags.resume, "solving" if is_measurement else "playing")
    except KeyboardInterrupt:
        if not is_measurement:
            cli.say(_how_to_resume(job))
        raise
    failed = _write_reports(flags, results)
    if failed and (is_measurement or job.may_change):
        raise ValueError("to get the missing reports, correct their paths and run the command again")
    if failed:
        again = "--resume, and without --game-log" if flags.game_log else "--resume"
        raise ValueError(
            f"to get the missing reports without playing again, correct their paths and run the command with {again}"
        )
    job.remove_journal()
    if isinstance(job, Tournament) and job.log and job.log.has_failed:
        raise ValueError(f"--game-log {flags.game_log} was not written")


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.run(lambda: _command(arguments))


if __name__ == "__main__":
    sys.exit(main())
