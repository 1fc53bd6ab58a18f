"""Reading a download: whose each file is, which one plays, and what it can see while it plays."""

import gc
import os

import pytest
from classes import RULES, script, write, zipped
from support import DATA

from railgym import arena
from railgym.agents.source import parse_agents
from railgym.arena.classroom.submissions import enter, read_class

UUID = "0b9d6f1e-53a7-4c1b-9e0a-7d2f4c8b1a36"


def read(folder, contents):
    return read_class(parse_agents([write(folder, contents)])).submissions


def marked(download, **settings):
    return {
        one["id"] or one["name"]: one
        for one in arena.mark("choo_choo", download, games=2, **RULES | settings)["students"]
    }


@pytest.mark.parametrize("job", ["mark", "tournament"])
def test_no_classmates_file_lies_near_a_script(tmp_path, monkeypatch, job):
    temp = write(tmp_path / "temp", {"kept": ""})
    monkeypatch.setattr("tempfile.tempdir", str(temp))
    # While one is marked, the whole temporary folder has no other's file. That is all that SIGKILL could leave.
    search = f"pathlib.Path({str(temp)!r})" if job == "mark" else "pathlib.Path.cwd().parents[6]"
    line = f"assert {{p.name for p in {search}.rglob('*.npz')}} | {{'OWN'}} == {{'OWN'}} and os.path.exists('OWN')"
    contents = {f"{name}/agent.py": script(line.replace("OWN", f"{name}.npz"), "import pathlib") for name in "abc"}
    download = write(tmp_path, {"all.zip": zipped(contents | {f"{name}/{name}.npz": "" for name in "abc"})}) / "all.zip"
    if job == "mark":
        assert [one["forfeits"] for one in marked(download).values()] == [0, 0, 0]
    else:
        assert [agent.fault for agent in arena.evaluate("choo_choo", [download], 2, **RULES).agents] == [None] * 3
    assert not list(temp.rglob("*.npz"))


def test_a_script_finds_files_from_its_own_folder_and_from_the_root(tmp_path):
    contents = {
        "root/src/agent.py": script(top="open('models/w.npz'); open('src/near.txt'); open('near.txt'); import helper"),
        **dict.fromkeys(["root/models/w.npz", "root/src/near.txt", "root/helper.py", "beside/w.npz"], ""),
        "beside/code.zip": zipped({"deep.zip": zipped({"a.py": script(top="open('w.npz')")})}),
    }
    assert [one["cause"] for one in marked(write(tmp_path, contents), workers=2).values()] == [None, None]


def test_a_model_plays_and_not_the_script_that_trained_it(tmp_path):
    model = (DATA / "model-v1" / "model.zip").read_bytes()
    contents = {"ann/train.py": "learn()", "ann/model.zip": model, "bo/a.py": script(), "bo/model.zip": model}
    assert [work.played for work in read(tmp_path, contents)] == ["model.zip", "a.py"]


def test_work_that_cannot_play_is_still_a_students(tmp_path):
    contents = {
        "a_1_91_a.py": script(),
        "b_2_92_b.pdf": "",
        "c_3_text.html": "",
        "d_4_94_d.zip": "",
        "e_5_95_e.ipynb": "",
    }
    students = marked(write(tmp_path / "canvas", contents))
    assert {id_: bool(one["cause"]) for id_, one in students.items()} == {"1": False} | dict.fromkeys("2345", True)
    plain = read(tmp_path / "plain", {"a.py": script(), "b.ipynb": "", "c.pdf": "", "d.rar": ""})
    assert [work.name for work in plain if work.reason] == ["b.ipynb", "c.pdf", "d.rar"]


@pytest.mark.parametrize(
    ("names", "ids"),
    [
        (["नाम_13_903_agent.py", "नाम_13_904_w.npz", "mu\u0308ller_LATE_14_905_agent.py"], {"13": (), "14": ()}),
        (["teama_11_501_agent.py", "team_1_21_800_agent.py", "team_1_21_801_w.npz"], {"11": (), "21": ("1",)}),
        (["lab_1_1_21_800_agent.py", "lab_1_2_22_801_agent.py"], {"21": ("1", "1"), "22": ("1", "2")}),
        (["ann_21_800_20270115_agent.py", "ann_21_801_w.npz"], {"21": ()}),
    ],
)
def test_canvas_names_give_one_entry_with_every_possible_id(tmp_path, names, ids):
    found = read(tmp_path, dict.fromkeys(names, script()))
    assert len(found) == len(ids) and all(work.entrant for work in found)
    assert {work.upload.id: set(work.upload.other_ids) for work in found} == {id_: set(ids[id_]) for id_ in ids}


def test_files_that_canvas_renamed_are_found_and_feedback_answers_a_script(tmp_path):
    opens = "import helper; [open(name) for name in ('model.pth.tar', 'weights', 'run-2.zip', 'table-1.npy')]"
    names = [f"helper-{UUID}.py", "model-1.pth.tar", "weights-7", "run-2.zip", "table-1-3.npy"]
    contents = {f"ann_1_{90 + number}_{name}": "" for number, name in enumerate(names[::-1])}
    ann = marked(write(tmp_path, contents | {"ann_1_99_agent-2.py": script(top=opens)}))["1"]
    assert (ann["file"], ann["cause"], ann["reply_to"]) == ("agent.py", None, "ann_1_94_feedback.txt")


def test_gradescopes_metadata_may_end_a_document_and_name_a_file(tmp_path):
    keys = ["submission_1", "submission_2.py", "submission_3.zip"]
    entries = [f"{key}:\n  :submitters:\n  - :name: N{key[11]}\n    :sid: '{key[11]}'\n" for key in keys]
    contents = {"submission_1/a.py": script(), keys[1]: script(), keys[2]: zipped({"a.py": script()})}
    students = marked(write(tmp_path, contents | {"submission_metadata.yml": "---\n" + "...\n".join(entries)}))
    assert {id_: one["cause"] for id_, one in students.items()} == dict.fromkeys("123")


def test_a_byte_that_is_no_utf8_hides_no_twin(tmp_path):
    first, second = read(tmp_path, {"a.py": b"# \xe9\n" + script().encode(), "b.py": script()})
    assert first.likeness == second.likeness and sorted(os.listdir(tmp_path)) == ["a.py", "b.py"]


def test_a_plain_section_is_one_line_that_says_what_to_do(tmp_path):
    section, _ = read(tmp_path, {"A/ann/a.py": script(), "A/bo/b.py": script("1"), "cy.py": script()})
    assert section.entrant is None and "name this folder by itself" in section.reason


def test_a_script_keeps_its_files_outside_a_tournament(tmp_path):
    folder = write(tmp_path, {"a/main.py": script(top="import its_helper"), "a/its_helper.py": ""})
    (entrant,) = enter(parse_agents([folder]))
    gc.collect()
    assert callable(entrant.load(seed=0).choose)
