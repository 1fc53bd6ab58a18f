"""Both games solved from the rule text alone, slowly and plainly. Nothing here imports railgym."""

import functools
import itertools

import numpy as np

THROWS = np.array(list(itertools.product(range(6), repeat=4)))
STOPS = THROWS[:, 3] == 5
VALUES = np.stack([(c == THROWS).sum(axis=1) + (THROWS[:, :3] == 5).sum(axis=1) for c in range(5)], axis=1).clip(0, 4)


def dice_turn(pool, worth, miss):
    """A turn's value, by trying every set of dice to keep on all 1,296 throws."""
    best = np.full((5, 5), -9.0)
    for colour, value in itertools.product(range(5), range(2, 5)):
        lengths = [value] if value in pool[colour] else [length for length in pool[colour] if length < value]
        best[colour, value] = max((worth[colour, length] for length in lengths), default=-9)
    stop = best[np.arange(5), VALUES].max(axis=1)
    now = stop = np.where((stop == -9) | STOPS, miss, stop)
    for _ in range(2):
        before, now = now.reshape(6, 6, 6, 6), stop.reshape(6, 6, 6, 6)
        for thrown in range(1, 16):
            now = np.maximum(now, before.mean(axis=tuple(i for i in range(4) if thrown >> i & 1), keepdims=True))
        now = np.where(STOPS, miss, now.ravel())
    return now.mean()


@functools.cache
def dice_value(pool, lead):
    """For the player about to roll. `pool` has a tuple of lengths for each colour."""
    if abs(lead) > sum(map(sum, pool)) or not any(pool):
        return float(np.sign(lead))

    def worth(lead):
        found = {}
        for colour, lengths in enumerate(pool):
            for index, length in enumerate(lengths):
                rest = [*pool[:colour], lengths[:index] + lengths[index + 1 :], *pool[colour + 1 :]]
                found[colour, length] = -dice_value(tuple(sorted(rest)), -lead - length)
        return found

    own, other, value, before = worth(lead), worth(-lead), 0.0, 1.0
    while abs(value - before) > 1e-10:
        before, value = value, dice_turn(pool, own, -dice_turn(pool, other, -value))
    return value


def choo_values(tiles, position, mode, face_down=False, idle_limit=8):
    """Each legal action's value for the mover, as a dict. `tiles` are (passengers, tickets)."""

    def opened(s):
        return 2 * s[0] + s[1 + s[0]]

    def flipped(s, hole):
        return tuple(setting ^ (index == hole) for index, setting in enumerate(s))

    def put(items, index, item):
        return (*items[:index], item, *items[index + 1 :])

    def deliveries(table, s, player, tile):
        (heights, tops, unseen, lead), (passengers, tickets) = table, tiles[tile]
        found = {}
        for station in [player] if player in tickets else tickets:
            gain = passengers * ((station == player) - (station == 1 - player))
            found[station] = -turn((heights, tops, unseen, -lead - gain), s, 1 - player, 0)
        return found

    @functools.cache
    def boarding(table, s, player):
        (heights, tops, unseen, lead), platform = table, opened(s)
        heights = put(heights, platform, heights[platform] - 1)
        values = []
        for drawn in unseen if face_down or heights[platform] else [None]:
            after = (heights, tops if face_down else put(tops, platform, drawn), unseen - {drawn}, lead)
            values.append(max(deliveries(after, s, player, drawn if face_down else tops[platform]).values()))
        return sum(values) / len(values)

    def other_side(table):
        return (*table[:3], -table[3])

    @functools.cache
    def rolling(table, player):
        """By switches, when the die decides until a tile boards."""
        settings = list(itertools.product((0, 1), repeat=3))
        sides = {player: table, 1 - player: other_side(table)}
        values, change = {(p, s): 0.0 for p in (0, 1) for s in settings}, 1
        while change > 1e-12:
            change = 0
            for p, s in values:
                ends = [flipped(s, hole) for hole in range(3)]
                new = sum(boarding(sides[p], e, p) if table[0][opened(e)] else -values[1 - p, e] for e in ends) / 3
                change, values[p, s] = max(change, abs(new - values[p, s])), new
        return {s: values[player, s] for s in settings}

    def actions(table, s, player, idle):
        def trip(to):
            return (
                boarding(table, to, player)
                if table[0][opened(to)]
                else -turn(other_side(table), to, 1 - player, idle + 1)
            )

        if mode == "wishes":
            return {4 + p: trip(put(put(s, 0, p // 2), 1 + p // 2, p % 2)) for p in range(4) if table[0][p]}
        if mode == "die" or idle >= idle_limit:
            return {0: rolling(table, player)[s]}
        return {1 + hole: trip(flipped(s, hole)) for hole in range(3)}

    @functools.cache
    def turn(table, s, player, idle):
        return max(actions(table, s, player, idle).values()) if any(table[0]) else float(np.sign(table[3]))

    player, stations = position["player"], position["stations"]
    points = [sum(tiles[tile][0] for tile in station) for station in stations]
    unseen = frozenset(range(len(tiles))) - {*position["tops"], position["carrying"], *itertools.chain(*stations)}
    table = (tuple(position["heights"]), tuple(position["tops"]), unseen, points[player] - points[1 - player])
    if position["carrying"] is None:
        return actions(table, tuple(position["switches"]), player, position["idle"])
    found = deliveries(table, tuple(position["switches"]), player, position["carrying"])
    return {8 + [1 - player, 2, 3].index(station): value for station, value in found.items()}
