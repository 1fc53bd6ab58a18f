"""Seeded damage to journals and results files."""

import collections
import io
import json
import random
import warnings

import numpy as np
import pytest
from support import DATA

from railgym import arena
from railgym.agents.source import parse_agents
from railgym.arena.api.evaluate import make_tournament
from railgym.arena.execution.regret import measure_names
from railgym.arena.execution.tally import Tally, sum_shapes
from railgym.arena.execution.workers import Workers
from railgym.arena.tournament.summary import summarise
from railgym.utils import files

CASES = [150, pytest.param(2000, marks=pytest.mark.slow)]
JUNK = [None, [], {}, "x", -1, 0.5, [[]], {"x": 1}, True, 10**400, float("nan")]


def damage_bytes(data, generator):
    data, at = bytearray(data), generator.randrange(len(data))
    match generator.choice(["flip", "flip", "cut", "zero"]):
        case "flip":
            data[at] ^= 1 << generator.randrange(8)
        case "cut":
            del data[at:]
        case "zero":
            size = min(generator.choice([4, 64, 4096]), len(data) - at)
            data[at : at + size] = bytes(size)
    return bytes(data)


def damage_document(data, generator, depth=9):
    document = parent = json.loads(data)
    for level in range(depth):
        key = generator.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if level == depth - 1 or not (isinstance(parent[key], dict | list) and parent[key]) or generator.random() < 0.2:
            break
        parent = parent[key]
    if generator.random() < 0.3:
        del parent[key]
    else:
        parent[key] = generator.choice([junk for junk in JUNK if type(junk) is not type(parent[key])])
    return json.dumps(document).encode()


def damage_arrays(data, generator):
    arrays = dict(np.load(io.BytesIO(data)))
    name = generator.choice(list(arrays))
    values = arrays.pop(name)
    if generator.random() < 0.4:
        arrays[name] = values
        arrays["rest"] = np.frombuffer(damage_document(arrays["rest"].tobytes(), generator, depth=1), np.uint8)
    elif generator.random() < 0.8:
        arrays[name] = generator.choice([values[:0], values[None], values.astype(str), values * np.nan])
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    return archive.getvalue()


@pytest.mark.parametrize("cases", CASES)
@pytest.mark.parametrize("checksum", [True, False])
def test_a_damaged_journal_gives_the_same_results(tmp_path, checksum, cases):
    rules, generator = {"mode": "wishes", "components": "mini"}, random.Random(0)
    entrants = parse_agents(["random", "greedy"])
    tournament = make_tournament("choo_choo", entrants, rules, games=8, regret=True, journal=tmp_path)
    expected, counts = tournament.play(Workers(), True, lambda games: None), collections.Counter()
    (path,) = tmp_path.iterdir()
    if not checksum:
        np.savez(path, **dict(np.load(io.BytesIO(path.read_bytes()))))
    whole, shapes = path.read_bytes(), sum_shapes(tournament.plan.schedule.tables, measure_names(tournament.plan.game))
    for damage in [None, *generator.choices([damage_bytes, damage_arrays], [3, 1], k=cases)]:
        data = damage(whole, generator) if damage else whole
        path.write_bytes(data)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            tally = tournament.journal.read(shapes)
        if any(f"{path} cannot be read" in str(warning.message) for warning in caught):
            assert data != whole and tally == Tally()
            counts["played again"] += 1
        else:
            assert summarise(tournament.plan, tally) == expected
            assert data == whole or not checksum or len(data) != len(whole)
            counts["same results"] += 1
    print(counts)
    path.write_bytes(whole[:100])
    with pytest.warns(UserWarning, match="played again"):
        assert tournament.play(Workers(), True, lambda games: None) == expected


@pytest.mark.parametrize("cases", CASES)
@pytest.mark.parametrize("name", ["results-v1.json", "benchmark-v1.json"])
def test_damaged_results_are_refused_by_name_or_read_as_they_stand(tmp_path, name, cases):
    """Damage can turn one digit into another, and a results file has no checksum that would show it."""
    whole, path, generator = (DATA / name).read_bytes(), tmp_path / name, random.Random(0)
    counts = collections.Counter()
    for damage in generator.choices([damage_bytes, damage_document], k=cases):
        path.write_bytes(damage(whole, generator))
        try:
            results = arena.load_results(path)
        except ValueError as error:
            assert str(path) in str(error)
            counts["refused"] += 1
            continue
        stored = files.read_json(path, files.MEGABYTE)
        assert json.dumps(results.to_dict(), sort_keys=True) == json.dumps(stored, sort_keys=True)
        results.save_csv(tmp_path / "out.csv")
        counts["same table" if str(results) == str(arena.load_results(DATA / name)) else "another table"] += 1
    assert counts["refused"] > cases / 3
    print(counts)


def test_the_order_of_keys_puts_no_figure_in_another_column():
    results = arena.evaluate("choo_choo", ["random", "optimal"], 8, regret=True, mode="wishes", components="mini")
    data = results.to_dict()
    regret = data["agents"][0]["regret"]
    regret["by_kind"] = dict(reversed(regret["by_kind"].items()))
    assert results.agents[1].rating["mean"] > 0 and str(arena.Results(data)) == str(results)
