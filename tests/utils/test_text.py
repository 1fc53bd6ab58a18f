from hypothesis import given
from hypothesis import strategies as st

from railgym.utils import short_names


@given(st.lists(st.text("ab/", max_size=4).map(lambda middle: f"{'x' * 20}{middle}{'y' * 20}"), max_size=12))
def test_names_that_differ_stay_different_and_short(names):
    short = short_names(names, 14)
    assert len(set(short)) >= len(set(names)) and all(len(name) <= 14 + len("12 ") for name in short)


def test_a_short_name_stays_whole_and_a_path_shows_where_it_differs():
    paths = [f"runs/long-experiment/seed-{seed}/checkpoints/final" for seed in (1, 2)]
    assert short_names(["Ada", *paths], 20) == ["Ada", "…seed-1/ch…nts/final", "…seed-2/ch…nts/final"]
