"""Play agents against each other, with the seats rotated.

An agent is random, greedy, search, optimal, a run folder, or module:factory, with an optional NAME= in front.

examples:
  railgym-evaluate wagon_dice runs/a greedy random --games 2000 --json out.json
  railgym-evaluate choo_choo runs/b greedy --mode wishes --num-players 4
"""

import sys
from collections.abc import Sequence

from railgym.agents.progress import progress_bar
from railgym.arena.tournament import Tournament
from railgym.envs import files
from railgym.ui import command


def _parser() -> command.Parser:
    parser = command.Parser(__doc__)
    add = parser.add_argument
    add("game", help="choo_choo or wagon_dice")
    add("agents", nargs="+", metavar="agent")
    add("--games", type=int, help="for each pairing or table, rounded up to whole rotations (default: 1000)")
    add("--field", action="store_true", help="only the first agent against a table of each of the others")
    add("--regret", action="store_true", help="also measure the distance from perfect play, where it is known")
    add("--seed", type=int, default=0, help="(default: 0)")
    add("--json", metavar="FILE", help="write the results as JSON")
    return parser


def _command(arguments: Sequence[str] | None) -> None:
    flags, options = _parser().read(arguments)
    if flags.json:
        files.check_writable(flags.json)
    tournament = Tournament(
        flags.game, flags.agents, flags.games, field=flags.field, seed=flags.seed, regret=flags.regret, **options
    )
    total = tournament.schedule.num_games
    command.say(f"Playing {total:,} games.")
    with progress_bar("playing") as show:
        results = tournament.play(lambda games: show(games / total))
    if flags.json:
        results.save_json(flags.json)
    print(results)


def main(arguments: Sequence[str] | None = None) -> int:
    return command.run(lambda: _command(arguments))


if __name__ == "__main__":
    sys.exit(main())
