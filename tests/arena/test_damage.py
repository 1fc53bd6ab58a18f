"""Seeded damage to journals and results files."""

import collections
import json
import random

import pytest
from support import DATA

from railgym import arena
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
