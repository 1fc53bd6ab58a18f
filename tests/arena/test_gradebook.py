"""A mark is written only for work that played, and for a student whose row is certain. All names are made up."""

import csv
import html
import io
import json
import zipfile

import pytest
from classes import FLAGS, RULES, script, write
from support import DATA

from railgym import arena
from railgym.check import main as check
from railgym.evaluate import main

STORED = json.loads((DATA / "marks-v1.json").read_text("utf-8"))
PLAYED = STORED["students"][2]
ENGLISH = "Identifier,Full name,Status,Group,Grade,Maximum grade,Grade can be changed\n"
GERMAN = "ID,Vollständiger Name,Status,Gruppe,Bewertung,Bestwertung,Bewertung kann geändert werden\n"


def results_of(platform, *students):
    """Each is a name, an id, its points, and any other ids."""
    records = [
        PLAYED
        | {"platform": platform, "name": name, "id": id_, "points": points, "other_ids": other_ids}
        | {"reply_to": f"{name}_{id_}_assignsubmission_file/feedback.txt"}
        for name, id_, points, *other_ids in students
    ]
    return arena.Results(STORED | {"students": records})


def filled(results, folder, text, column):
    results.save_gradebook(write(folder, {"in.csv": text}) / "in.csv", folder / "out.csv", column=column)
    return [row[column] for row in csv.DictReader(io.StringIO((folder / "out.csv").read_text("utf-8")))]


def top(results):
    return str(results).partition("\nMarks:")[0]


def test_work_that_finished_no_game_has_no_mark_until_the_teacher_says_so(tmp_path, capsys):
    log = tmp_path / "loaded"
    download = {
        "ann_1_11_agent.py": script(top=f"open({str(log)!r}, 'a').write('x')"),
        "bo_2_12_agent.py": script(top="import not_installed"),
        "cy_3_13_agent.py": script("1 / 0"),
        "di_4_14_work.ipynb": "{}",
    }
    write(tmp_path / "class", download)
    write(tmp_path, {"in.csv": "Student,ID,A (1)\nAnn,1,\nBo,2,7\nCy,3,\nDi,4,\n"})
    command = ["choo_choo", tmp_path / "class", *FLAGS, "--games", "4", "--points", "10", "--scale", "0=0.5", "1=1"]
    command += [word for kind in ("marks", "json", "html", "journal") for word in (f"--{kind}", tmp_path / kind)]
    command += ["--gradebook", tmp_path / "in.csv", tmp_path / "out.csv", "--due", "2027-01-15 23:59"]
    assert main(command) == 0
    said, results = capsys.readouterr().out, arena.load_results(tmp_path / "json")
    assert (tmp_path / "out.csv").read_text().endswith("Bo,2,7\nCy,3,\nDi,4,\n")
    assert [(student["score"], student["points"]) for student in results["students"][1:]] == [(None, None)] * 3
    assert all(cause in top(said) for cause in ("not_installed", "line 2", "ZeroDivisionError", "line 5", "notebook"))
    assert "<h1>3 students get no mark." in (tmp_path / "html").read_text("utf-8") and "23:59 in the zone" in said
    assert main([*command, "--zero-unplayed"]) == 0
    assert (tmp_path / "out.csv").read_text().endswith("Bo,2,0.00\nCy,3,0.00\nDi,4,0.00\n") and log.read_text() == "x"
    assert "Bo (2) had 7" in capsys.readouterr().out


@pytest.mark.parametrize("flags", [[], ["--zero-unplayed"]])
def test_gradescope_is_told_that_work_that_finished_no_game_has_no_mark(tmp_path, flags):
    path, output = write(tmp_path, {"a.py": script("1 / 0")}) / "a.py", tmp_path / "results.json"
    assert check(["choo_choo", path, *FLAGS, "--games", "2", "--points", "10", "--gradescope", output, *flags]) == 0
    verdict = json.loads(output.read_text())
    assert verdict["output"].startswith("NOT MARKED") == (not flags) and "NOT READY" in verdict["output"]


def test_a_stored_zero_for_unplayed_work_is_not_written(tmp_path):
    students = [PLAYED | {"id": "1", "forfeits": 8, "score": 0.0, "points": 0.0}, PLAYED | {"id": "2", "points": 0.0}]
    results = arena.Results(STORED | {"students": students})
    assert filled(results, tmp_path, "Student,ID,A (1)\nAnn,1,\nBo,2,\n", "A (1)") == ["", "0.00"]


@pytest.mark.parametrize(("headings", "column", "no"), [(ENGLISH, "Grade", "No"), (GERMAN, "Bewertung", "Nein")])
def test_a_moodle_group_is_matched_by_its_name_and_never_by_its_number(tmp_path, headings, column, no):
    groups = ["R&D_1", "R&D_1", "Team B", "Team B", "a/b", "a:b", "Twice", "Absent"]
    rows = [f"P {n},Name {n},,{group},,10,{no if n == 4 else 'Yes'}\n" for n, group in enumerate(groups, 1)]
    teams = [("Ramp;D 1", "3", 6), ("Team B", "1", 8), ("ab", "2", 1), ("Twice", "7", 2), ("Twice", "9", 3)]
    results = results_of("Moodle", *teams, ("Renamed", "8", 4))
    assert filled(results, tmp_path, headings + "".join(rows), column) == ["6.00", "6.00", "8.00", *[""] * 5]
    assert all(name in top(results) for name in ("Name 4 (4)", "ab (2)", "Twice (7)", "Twice (9)", "Renamed (8)"))
    results.save_feedback(tmp_path / "feedback.zip")
    with zipfile.ZipFile(tmp_path / "feedback.zip") as archive:
        assert archive.namelist() == [f"Name {n}_{n}_assignsubmission_file/feedback.txt" for n in (1, 2, 3, 4)]
        assert b"8 of 10 points" in archive.read(archive.namelist()[2])


def test_in_another_language_a_participant_needs_the_right_name(tmp_path):
    text = "ID,Nom,Statut,Note,Note maximale\nParticipant 1,Ann Li,,,10\nParticipant 2,Bo,,,10\n"
    assert filled(results_of("Moodle", ("Ann Li", "1", 6), ("Team", "2", 7)), tmp_path, text, "Note") == ["6.00", ""]
    with pytest.raises(ValueError, match="none of its ids"):
        filled(results_of("Moodle", ("Team", "2", 7)), tmp_path, text, "Note")


@pytest.mark.parametrize("headings", ["Identifier,Full name,Status,Grade,Scale", "ID,Name,Status,Grade,Skala"])
def test_a_scale_is_refused(tmp_path, headings):
    with pytest.raises(ValueError, match="on a scale"):
        filled(results_of("Moodle", ("Ann", "1", 6)), tmp_path, f'{headings}\nP 1,Ann,,,"Bad\nGood"\n', "Grade")


def test_the_gradebooks_ids_settle_a_canvas_name(tmp_path):
    students = [("team", "90", 1, "1"), ("two", "2", 2, "3"), ("twice", "4", 3), ("a", "5", 4), ("b", "91", 5, "5")]
    results = results_of("Canvas", *students)
    text = "student,id,A (1)\n" + "".join(f"N,{id_},\n" for id_ in "123445")
    assert filled(results, tmp_path, text, "A (1)") == ["1.00", *[""] * 5]
    results.save_html(tmp_path / "page.html")
    assert "<h1>4 students get no mark." in html.unescape((tmp_path / "page.html").read_text("utf-8"))


def test_the_teachers_cells_stay_and_a_replaced_mark_is_said(tmp_path):
    cells = ["EX", "N/A", "B+", "1,000.00", "1.000,00", "-", "Needs Grading"]
    results = results_of("Canvas", *((f"s{n}", str(n), 1000) for n in range(6)), ("s6", "6", 5))
    text = "Student,ID,A (1)\n" + "".join(f'N,{n},"{cell}"\n' for n, cell in enumerate(cells))
    assert filled(results, tmp_path, text, "A (1)") == [*cells[:3], *["1000.00"] * 3, "5.00"]
    assert "holds 'EX'" in top(results) and "3 students get no mark" in str(results) and " had " not in str(results)
    results = results_of("Canvas", ("s3", "3", 1))
    filled(results, tmp_path, text, "A (1)")
    assert "had 1,000.00" in str(results)


def test_unknown_rules_are_no_doubt_and_a_canvas_zip_gets_a_note(tmp_path):
    source = """from railgym import agents
def make_agent(seed):
    agent = agents.load('weights')
    agent.trained_for = None
    return agent
"""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("agent.py", source)
        for path in (DATA / "run-v1").iterdir():
            archive.write(path, f"weights/{path.name}")
    results = arena.mark("choo_choo", write(tmp_path, {"ann_1_11_work.zip": data.getvalue()}), games=2, **RULES)
    assert results["students"][0]["forfeits"] == 0 and results["students"][0]["doubts"] == []
    assert "rename it to .txt: ann." in str(results)
