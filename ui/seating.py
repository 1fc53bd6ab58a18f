"""Seats people and agents at a game, from their names."""

from collections.abc import Sequence
from typing import Any

from railgym.agents.source import AgentSource, choose_rules, parse_agent, split_name
from railgym.arena.classroom.submissions import enter
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.match import start_agent
from railgym.envs.core.rng import check_seed, derive_seed
from railgym.envs.registry import game_class
from railgym.ui import cli
from railgym.ui.session import GameSession
from railgym.utils.text import number_repeats

HUMAN = "human"


def parse_players(wanted: Sequence[Any], trust_zip: bool) -> list[AgentSource | str]:
    """Each of `wanted` is "human", an agent or its name; NAME= may go in front. A person becomes a name."""
    players: list[AgentSource | str] = []
    for player in wanted or [HUMAN, "search"]:
        name, who = split_name(player)
        players.append(str(name or HUMAN) if who == HUMAN else parse_agent(player, trust_zip))
    return players


def start_session(
    game_name: str, wanted: Sequence[AgentSource | str], seed: int | None, hints: bool, options: dict[str, Any]
) -> GameSession:
    """The last of `wanted` fills any empty seats."""
    kind, seed = game_class(game_name), check_seed(seed)
    players: list[Entrant | str] = []
    for player in wanted:
        players += [player] if isinstance(player, str) else enter([player])
    entrants = [player for player in players if isinstance(player, Entrant)]
    if len(players) == 1:
        raise ValueError("name at least two players, such as: human pretrained")
    seats_named = {"num_players": len(players)} if len(players) > 2 else {}
    game = choose_rules(kind, entrants, seats_named | options)
    if len(players) > game.num_players:
        raise ValueError(f"{len(players)} players are named, but num_players (--num-players) is {game.num_players}")
    players += players[-1:] * (game.num_players - len(players))
    names = number_repeats([player if isinstance(player, str) else player.name for player in players])
    seats = []
    for number, player in enumerate(players):
        if isinstance(player, Entrant) and player.defect:
            raise ValueError(f"{player.name} cannot play: {player.defect}")
        if isinstance(player, Entrant) and (remark := player.check_rules(game)):
            cli.say(f"{names[number]} {remark}.")
        seat = None if isinstance(player, str) else start_agent(player, game, derive_seed(seed, number) % 2**32, None)
        if seat and seat.fault:
            raise ValueError(seat.fault)
        seats.append(seat)
    return GameSession(game, names, seats, seed, hints)
