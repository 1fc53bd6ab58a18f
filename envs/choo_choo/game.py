"""Choo Choo as a `Game`: its options, its set-up, and its positions and text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from railgym.envs.choo_choo import components, drawing, observation, position, rules, text
from railgym.envs.choo_choo.rules import PLATFORMS, STATIONS
from railgym.envs.core import bits
from railgym.envs.core.game import Position, Rules
from railgym.envs.core.layout import Field
from railgym.envs.core.options import Option, common_options
from railgym.envs.core.state import NONE
from railgym.envs.core.tiles import COMPONENTS, Tile, TileGame
from railgym.envs.rendering.canvas import Canvas, Scene
from railgym.utils.arrays import Array, Record


class ChooChoo(TileGame):
    name = "choo_choo"
    title = "Choo Choo"
    max_players = STATIONS
    known_options = (
        *common_options(max_players),
        COMPONENTS,
        Option("mode", "die", "who sets the switches", ("die", "wishes", "switcher"), always_shown=True, weight=100),
        Option("face_down", False, "the tiles lie face down", weight=10),
        Option(
            "idle_limit",
            8,
            "empty trips before the die takes over",
            within=(1, 1000),
            may_be_none=True,
            only_with=("mode", ("switcher",)),
        ),
    )
    tile_sets = components.TILE_SETS
    position_keys = position.KEYS
    variant_options = ("mode",)
    decision_kinds = ("switch", "station")
    compiled_rules = Rules(
        rules.PARAMS,
        rules.STATE,
        rules.legal_actions,
        rules.apply_action,
        rules.num_chance_outcomes,
        rules.apply_chance,
        observation.observe,
        rules.restore,
    )

    def check_tiles(self, tiles: Sequence[Any]) -> list[Tile]:
        return components.check_tiles(tiles)

    def stations_from(self, seat: int) -> list[int]:
        """A seat's own station, the other players' in turn order, then the unowned ones."""
        players = self.num_players
        return [*((seat + steps) % players for steps in range(players)), *range(players, STATIONS)]

    def set_up(self, params: Record, initial_state: Record) -> None:
        if self.options["components"] == "mini" and self.num_players != 2:
            raise ValueError(f"components='mini' is for two players, not num_players={self.num_players}; use 'small'")
        size = params["num_tiles"] = len(self.tiles)
        kinds = {kind: index for index, kind in enumerate(observation.kinds(self.tiles))}
        params["passengers"][:size] = [tile["passengers"] for tile in self.tiles]
        params["tickets"][:size] = [bits.pack(tile["tickets"]) for tile in self.tiles]
        for seat in range(self.num_players):
            order = params["stations_from"][seat] = self.stations_from(seat)
            for number, tile in enumerate(self.tiles):
                tickets = bits.pack(map(order.index, tile["tickets"]))
                params["tickets_from"][seat, number] = tickets
                params["kind_from"][seat, number] = kinds[tickets, tile["passengers"]]
        params["total_points"] = self.most_points()
        params["stack"] = initial_state["heights"] = size // PLATFORMS
        initial_state["unseen"] = bits.pack(range(size))
        initial_state["pending"] = rules.SETTING_UP
        for field in ("tops", "carrying", "rolled", "visited", "delivered", "delivered_to"):
            initial_state[field] = NONE

    def observed_fields(self) -> list[Field]:
        return observation.fields(self.tiles)

    def most_points(self) -> int:
        return sum(tile["passengers"] for tile in self.tiles)

    def name_actions(self) -> list[str]:
        return text.ACTION_NAMES

    def describe_action(self, state: Record, action: int) -> str:
        if action >= rules.FIRST_DELIVERY:
            station = self.stations_from(int(state["player"]))[1 + action - rules.FIRST_DELIVERY]
            return f"deliver to {components.COLOUR_NAMES[station]}"
        if rules.FIRST_FLIP <= action < rules.FIRST_WISH:
            flipped = np.array([state])
            flipped["switches"] ^= 1 << (action - rules.FIRST_FLIP)
            return f"{self.action_names[action]} (to platform {self.open_platform(flipped[0])})"
        return self.action_names[action]

    def kind_of_decision(self, played: Array, better: Array) -> Array:
        return (better >= rules.FIRST_DELIVERY).astype(int)

    def write_position(self, state: Record) -> Position:
        return position.write(state)

    def read_position(self, given: Position, state: Record) -> None:
        position.read(given, state, self.tiles, self.options["face_down"])

    def open_platform(self, state: Record) -> int:
        return int(self.observe(np.array([state]))[0][0, self.layout.slices["open"]].argmax())

    def describe_board(self, state: Record) -> list[str]:
        return text.board(state, self.tiles, self.num_players, self.open_platform(state))

    def describe_event(self, state: Record) -> str:
        return text.event(state, self.tiles, self.num_players)

    def sketch(self, state: Record) -> list[str]:
        return text.track(state, self.open_platform(state))

    def explain_rules(self) -> list[str]:
        return text.explain_rules(self.options["mode"], self.options["face_down"], self.options["idle_limit"])

    def subtitle(self) -> str:
        mode = {"die": "with the die", "wishes": "Switch Wishes", "switcher": "Switcher"}[self.options["mode"]]
        return f"{mode}, face down" if self.options["face_down"] else mode

    def draw(self, canvas: Canvas, state: Record, scene: Scene) -> None:
        drawing.draw(canvas, self, state, scene, self.open_platform(state))

    def tiles_left(self, state: Record) -> Any:
        return state["heights"].sum(axis=-1) + (state["carrying"] != NONE)

    def may_be_decided_within(self, turns: int) -> bool:
        # A delivered tile lowers the passengers left. It also raises the lead if it can go to the leader.
        for seat in range(self.num_players):
            swings = sorted(tile["passengers"] * (2 if seat in tile["tickets"] else 1) for tile in self.tiles)
            if sum(swings[-turns:]) > self.most_points():
                return True
        return False

    def luck_warning(self) -> str | None:
        if self.options["mode"] == "die" and self.num_players == 2:
            return "Two-player Choo Choo with the die is nearly pure luck; try --mode wishes or --mode switcher."
        return None
