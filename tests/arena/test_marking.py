"""Marking a class: from a platform's download to its gradebook. All names are made up."""

import csv
import html
import json
import os
import random
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from classes import FLAGS, RULES, script, write, zipped
from support import DATA, ROOT

from railgym import agents, arena
from railgym.check import main as check
from railgym.evaluate import main

FIRST, LAST = script(), script("return env.legal_actions()[-1]")
WITH_FILES = script("import helper; assert open('weights.txt').read() == helper.WORD == 'mine'")
FILES = {"agent.py": WITH_FILES, "helper.py": "WORD = 'mine'", "weights.txt": "mine"}
GREEDY = "from railgym import agents\ndef make_agent(seed): return agents.load('greedy', seed)"
TEMPLATE = (ROOT / "examples" / "competition" / "agent.py").read_text()
SIZE = {"games": 8} | RULES


def marked(folder, contents, **settings):
    results = arena.mark("choo_choo", write(folder, contents), **SIZE | settings)
    return {student["name"]: student for student in results["students"]}


def receipt(name, username):
    return f"Name: {name} ({username})\r\nAssignment: HW_2\r\n"


def blackboard(username, day, name=None):
    return f"HW_2_{username}_attempt_2027-01-{day}-10-00-00" + (f"_{name}" if name else ".txt")


# In each, Zoë has three files, Bo has a zip and is late, and Cy has only a notebook.
DOWNLOADS = {
    "Moodle": {
        **{f"Zoë Ås_101_assignsubmission_file/{name}": text for name, text in FILES.items()},
        "Zoë Ås_101_assignsubmission_onlinetext/onlinetext.html": "<p>Hello</p>",
        "Bo_Li_102_assignsubmission_file_/work.zip": zipped({"work/main.py": LAST}),
        "Cy_103_assignsubmission_file/work.ipynb": "{}",
    },
    "flat Moodle": {
        **{f"Zoë Ås_101_assignsubmission_file_{name}": text for name, text in FILES.items()},
        "Bo_Li_102_assignsubmission_file_work.zip": zipped({"work/main.py": LAST}),
        "Cy_103_assignsubmission_file_work.ipynb": "{}",
    },
    "Canvas": {
        "åszoë_101_9001_agent-1.py": WITH_FILES,
        "åszoë_101_9002_helper-1.py": FILES["helper.py"],
        "åszoë_101_9003_weights-2.txt": "mine",
        "libo2_LATE_102_9004_work.zip": zipped({"work/main.py": LAST}),
        "cy_103_9005_work.ipynb": "{}",
    },
    "Blackboard": {
        blackboard("101", 10): receipt("Zoë Ås", "101"),
        blackboard("101", 10, "agent.py"): "1 / 0",
        blackboard("101", 12): receipt("Zoë Ås", "101"),
        **{blackboard("101", 12, name): text for name, text in FILES.items()},
        blackboard("102", 20, "work.zip"): zipped({"work/main.py": LAST}),
        blackboard("103", 11): receipt("Cy", "103"),
        blackboard("103", 11, "work.ipynb"): "{}",
    },
    "Gradescope": {
        **{f"assignment_7_export/submission_1/{name}": text for name, text in FILES.items()},
        "assignment_7_export/submission_2/work.zip": zipped({"work/main.py": LAST}),
        "assignment_7_export/submission_3/work.ipynb": "{}",
        "assignment_7_export/submission_metadata.yml": "---\n"
        + "".join(
            f"submission_{number}:\n  :submitters:\n  - :name: {name}\n    :sid: '10{number}'\n"
            f"  :created_at: 2027-01-{day} 10:00:00.000000000 Z\n  :results: !binary |-\n    AA==\n"
            for number, name, day in ((1, "Zoë Ås", 12), (2, "Bo", 20), (3, "Cy", 11))
        ),
    },
}
EXPORTS = {  # @ marks the cells to fill
    "Moodle": '\ufeffIdentifier,"Full name",Status,Grade,"Maximum grade","Last modified (grade)","Feedback comments"\n'
    '"Participant 102","Bo, Li",Submitted,@102,10.00,-,\n"Participant 101","Zoë Ås",Submitted,@101,10.00,-,"a\nb"\n'
    '"Participant 103",Cy,Submitted,,10.00,-,\n"Participant 104","Di Absent","No submission",,10.00,-,\n',
    "Canvas": "Student,ID,SIS User ID,SIS Login ID,Section,Trains (55),Current Score\r\n"
    '    Points Possible,,,,,10.00,(read only)\r\n"Ås, Zoë",101,102,z,A,@101,\r\n"Li, Bo",102,101,b,A,@102,\r\n'
    'Cy,103,,c,A,,\r\n"Di Absent",104,,d,A,3.00,30',
    "Blackboard": '"Last Name"\t"Username"\t"HW_2 [Total Pts: 10 Score] |77"\t"Feedback to Learner"\n'
    '"Ås"\t"101"\t"@101"\t""\n"Li"\t"102"\t"@102"\t""\n"Cy"\t"103"\t""\t""\n"Di Absent"\t"104"\t""\t""\n',
}
ENCODINGS = {"Moodle": "utf-8", "Canvas": "utf-8", "Blackboard": "utf-16"}


def export(platform, points=None):
    text = EXPORTS[platform]
    for own in ("101", "102"):
        text = text.replace(f"@{own}", f"{points[own]:.2f}" if points else "")
    return text


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder, scale = tmp_path_factory.mktemp("downloads"), {0.0: 0.1, 1.0: 1}
    write(folder, {f"{name}.zip": zipped(contents) for name, contents in DOWNLOADS.items()})
    dues = dict.fromkeys(("Blackboard", "Gradescope"), "2027-01-15 23:59")
    return {
        name: arena.mark("choo_choo", folder / f"{name}.zip", points=10, scale=scale, due=dues.get(name), **SIZE)
        for name in DOWNLOADS
    }


@pytest.mark.parametrize("platform", DOWNLOADS)
def test_each_platform_gives_one_entry_for_each_student_and_the_same_marks(classes, platform):
    students = {student["id"]: student for student in classes[platform]["students"]}
    assert len(classes[platform]["students"]) == 3 and not classes[platform]["skipped"]
    zoe, bo, cy = students["101"], students["102"], students["103"]
    assert (zoe["file"], zoe["forfeits"], zoe["doubts"]) == ("agent.py", 0, []) and set(FILES) <= set(zoe["files"])
    assert (bo["file"], bo["files"], bo["forfeits"]) == ("work.zip/work/main.py", ["work.zip"], 0)
    assert (cy["score"], cy["points"]) == (None, None) and "nbconvert" in cy["cause"]
    assert [zoe["late"], bo["late"]] == ([None, None] if "Moodle" in platform else [False, True])
    scores = {student["id"]: student["score"] for student in classes["Moodle"]["students"]}
    assert {own: student["score"] for own, student in students.items()} == scores
    assert zoe["points"] == round(1 + 9 * zoe["score"], 2) != bo["points"]


@pytest.mark.parametrize("platform", EXPORTS)
def test_the_gradebook_changes_in_its_one_column_and_in_no_other_byte(classes, platform, tmp_path):
    points = {student["id"]: student["points"] for student in classes[platform]["students"]}
    write(tmp_path, {"in.csv": export(platform).encode(ENCODINGS[platform])})
    notes = " ".join(classes[platform].save_gradebook(tmp_path / "in.csv", tmp_path / "out.csv"))
    assert (tmp_path / "out.csv").read_bytes() == export(platform, points).encode(ENCODINGS[platform])
    assert "2 marks" in notes and "Di Absent (104)" in notes and "Without a mark" in notes and "out of" not in notes
    with pytest.raises(ValueError, match="the export itself"):
        classes[platform].save_gradebook(tmp_path / "in.csv", tmp_path / "in.csv")


def test_an_export_that_excel_saved_gets_the_same_marks(classes, tmp_path):
    points = {student["id"]: student["points"] for student in classes["Canvas"]["students"]}
    text = "Student;ID;Trains (55);Quiz (56)\r\nÅs, Zoë;101;{};1,5\r\nLi, Bo;102{}\r\n;;;\r\n"
    write(tmp_path, {"in.csv": text.format("7", "").encode("cp1252")})
    notes = classes["Canvas"].save_gradebook(tmp_path / "in.csv", tmp_path / "out.csv", column="Trains")
    filled = [f"{points[own]:.2f}" for own in ("101", "102")]
    assert (tmp_path / "out.csv").read_bytes() == text.format(filled[0], ";" + filled[1]).encode("cp1252")
    assert "had 7" in " ".join(notes) and "Only in the download, so without a row: cy (103)." in notes


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("Student,ID,A (1),B (2)\nx,101,,", r"name one of 'A \(1\)', 'B \(2\)' with --column"),
        ("Student,ID,A (1)\nx,1.01E+14,\ny,102,", "reformatted, as Excel"),
        ("Student,ID,A (1)\nåszoë,7,", "none of its ids"),
        (EXPORTS["Moodle"], "export from Canvas"),
        (zipped({"xl/workbook.xml": ""}), "as a workbook"),
    ],
)
def test_a_gradebook_that_does_not_fit_is_refused_with_its_cause(classes, tmp_path, contents, cause):
    with pytest.raises(ValueError, match=cause):
        classes["Canvas"].save_gradebook(write(tmp_path, {"in.csv": contents}) / "in.csv", tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_feedback_goes_back_in_the_platforms_own_way(classes, tmp_path):
    expected = {
        "flat Moodle": [f"{own}_assignsubmission_file/feedback.txt" for own in ("Bo Li_102", "Cy_103", "Zoë Ås_101")],
        "Canvas": ["cy_103_9005_feedback.txt", "libo2_LATE_102_9004_feedback.txt", "åszoë_101_9001_feedback.txt"],
    }
    for platform, names in expected.items():
        classes[platform].save_feedback(tmp_path / "feedback.zip")
        with zipfile.ZipFile(tmp_path / "feedback.zip") as archive:
            assert sorted(archive.namelist()) == names and b"agent.py played 8 games" in archive.read(names[2])
    write(tmp_path, {"in.xls": export("Blackboard").encode("utf-16")})
    classes["Blackboard"].save_gradebook(
        tmp_path / "in.xls", tmp_path / "out.xls", feedback_column="Feedback to Learner"
    )
    rows = list(csv.reader((tmp_path / "out.xls").read_text("utf-16").splitlines(), delimiter="\t"))
    assert "of 10 points" in rows[1][3] and "nbconvert" in rows[3][3] and rows[4][3] == ""


def test_the_command_marks_a_download_and_writes_every_report(tmp_path, capsys):
    contents = DOWNLOADS["Moodle"] | {"=<b>_105_assignsubmission_file/a.py": GREEDY, "notes.pdf": ""}
    write(tmp_path, {"class/wrapper/download.zip": zipped(contents), "in.csv": export("Moodle")})
    command = ["choo_choo", tmp_path / "class", *FLAGS, "--marks-games", "40", "--points", "20"]
    command += [word for kind in ("marks", "json", "html") for word in (f"--{kind}", tmp_path / kind)]
    assert main([*command, "--gradebook", tmp_path / "in.csv", tmp_path / "in.csv"]) == 2
    assert main([*command, "--gradebook", tmp_path / "in.csv", tmp_path / "out.csv"]) == 0
    said, results = capsys.readouterr().out, arena.load_results(tmp_path / "json")
    assert (
        str(results) in said
        and re.search(r"=<b> \(105\) +Only in the download", said)
        and "out of 10, but the marks are out of 20" in said
    )
    rows = list(csv.DictReader((tmp_path / "marks").read_text("utf-8-sig").splitlines()))
    assert [row["id"] for row in rows] == ["105", "102", "103", "101", ""] and rows[0]["student"] == "'=<b>"
    assert rows[0]["doubt"] == "it loads railgym's own greedy-v0" and rows[4]["student"] == "notes.pdf"
    low, high = results["scale"]
    assert (low["name"], low["part"], high["score"], high["part"]) == ("random", 0, 0.5, 1) and low["score"] < 0.4
    page = (tmp_path / "html").read_text("utf-8")
    assert "<b>" not in page and "Marked: 3 of 4" in page and "railgym's own" in html.unescape(page)


LAYOUTS = {
    "one script and zips": ({"ann.py": FIRST, "bo.zip": zipped({"a.py": LAST}), "cy.zip": zipped({"a.py": ""})}, 3),
    "two versions": ({"ann/v1/agent.py": FIRST, "ann/v2/agent.py": LAST, "bo/agent.py": FIRST}, 2),
    "one with weights": (
        {"main.py": script(top="'model.zip'"), "model.zip": zipped({"data": "", "policy.pth": ""})},
        1,
    ),
    "a wrapper": ({"readme.txt": "", "hw/ann.py": FIRST, "hw/bo.py": FIRST, "hw/agent.py": FIRST}, 3),
    "a zip in a folder": ({"x/class.zip": zipped({"ann.py": FIRST, "bo/a.py": LAST})}, 2),
    "platforms in sections": (
        {"A/ann_1_7_a.py": FIRST, "B.zip": zipped({"bo_2_8_a.py": FIRST, "ann_1_7_a.py": FIRST})},
        2,
    ),
    "anonymous": ({"anon_a1B2c_7_a.py": FIRST, "LATE_anon_x9_8_a.py": FIRST, "anon_q_text.html": ""}, 3),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_student_vanishes_or_counts_twice(tmp_path, layout):
    contents, count = LAYOUTS[layout]
    students = arena.mark("choo_choo", write(tmp_path, {"all.zip": zipped(contents)}) / "all.zip", **SIZE)["students"]
    assert len({student["name"] for student in students}) == len(students) == count


def test_a_zip_from_windows_has_the_right_names(tmp_path):
    data = zipped({"ZoX Yre.py": FIRST, "Bo.py": LAST}).replace(b"ZoX Yre", "Zoë Øre".encode("cp850"))
    results = arena.mark("choo_choo", write(tmp_path, {"all.zip": data}) / "all.zip", **SIZE)
    assert [student["name"] for student in results["students"]] == ["Bo", "Zoë Øre"]


def test_the_sheet_names_the_file_that_played_and_any_doubt(tmp_path):
    def work(number):
        return script(top=f"OWN = {number}")

    cases = {
        "copy": ({"agent.py": work(1), "agent (1).py": work(2)}, "agent.py", "agent (1).py could be"),
        "same": ({"agent.py": work(3), "agent (1).py": work(3)}, "agent.py", None),
        "template": ({"agent.py": TEMPLATE.replace("\n", "\r\n"), "mine.py": work(4)}, "mine.py", None),
        "untouched": ({"agent.py": TEMPLATE}, "agent.py", "untouched template"),
        "old": ({"old/agent.py": work(5), "final.py": work(6)}, "final.py", "old/agent.py could be"),
        "no factory": ({"agent.py": "class A: ...", "main.py": work(7)}, "main.py", "agent.py could be"),
        "check": ({"check.py": "import sys", "hw.zip": zipped({"a.py": work(8)})}, "hw.zip/a.py", None),
        "both": ({"a.py": work(9), "hw.zip": zipped({"a.py": work(10)})}, "a.py", "hw.zip could be"),
        "venv": ({"a.py": work(11), "env/pyvenv.cfg": "", "env/lib/agent.py": work(12)}, "a.py", None),
        "unclear": ({"a.py": work(13), "b.py": work(14)}, None, None),
        "twin": ({"a.py": "# my own\n" + work(15), "report.pdf": "1"}, "a.py", "identical to the work of other twin"),
        "other twin": ({"b.py": work(15) + "\n\n"}, "b.py", "identical to the work of twin"),
    }
    contents = {f"{name}/{file}": text for name, (own, _, _) in cases.items() for file, text in own.items()}
    students = marked(tmp_path, contents)
    for name, (_, file, doubt) in cases.items():
        assert students[name]["file"] == file and students[name]["forfeits"] == 0
        assert [doubt in own for own in students[name]["doubts"]] == ([True] if doubt else []), name
    assert students["unclear"]["score"] is None and "a.py, b.py" in students["unclear"]["cause"]


def test_a_virtual_environment_in_a_zip_is_passed_over(tmp_path):
    link = zipfile.ZipInfo("ann/.venv/bin/python")
    link.external_attr = 0o120777 << 16
    write(tmp_path, {"all.zip": zipped({"ann/a.py": FIRST, link: "/usr/bin/python", "bo/a.py": LAST})})
    assert [own["forfeits"] for own in arena.mark("choo_choo", tmp_path / "all.zip", **SIZE)["students"]] == [0, 0]


def test_no_stored_agent_sets_the_rules_and_one_of_ours_is_flagged(tmp_path):
    agents.save(agents.load(ROOT / "agents" / "pretrained" / "v1" / "wishes-3p"), tmp_path / "ann" / "run")
    results = arena.mark("choo_choo", write(tmp_path, {"bo.py": FIRST}), games=2, mode="switcher")
    ours, other_rules = results["students"][0]["doubts"]
    assert results["options"]["num_players"] == 2 and "v1/wishes-3p" in ours and "was trained for" in other_rules
    assert arena.evaluate("choo_choo", [tmp_path], 2)["options"]["mode"] == "die"


LOTS = script(
    "return pick(env.legal_actions())",
    top="import random, numpy; a, b = random.Random(), numpy.random.default_rng(); random.seed(); "
    "pick = lambda legal: legal[(a.getrandbits(9) + b.integers(9) + random.getrandbits(9) + hash('a')) % len(legal)]",
)
ROGUES = {
    "hangs.py": script("time.sleep(99)"),
    "crashes.py": script("os.abort()"),
    "reseeds.py": script("import random; random.seed(1)"),
    "patches.py": script(top="import random, numpy; random.Random = numpy.random.default_rng = None"),
    "talks.py": script("print('x' * 100_000)"),
    "overwrites.py": script(top="open('z' + '.py', 'w').write('1 / 0')"),
}


def test_equal_work_gets_equal_marks_whoever_else_is_there(tmp_path):
    settings = {"games": 60, "against": "random", "move_seconds": 1}
    alone = marked(tmp_path / "alone", {"m.py": LOTS}, **settings)["m"]
    among = marked(tmp_path / "among", ROGUES | {"a.py": LOTS, "z.py": LOTS}, workers=2, **settings)
    assert 0 < alone["score"] == among["a"]["score"] == among["z"]["score"] and among["z"]["forfeits"] == 0
    assert {name for name, own in among.items() if own["forfeits"]} == {"hangs", "crashes"}
    assert (
        among["hangs"]["score"] is None
        and among["hangs"]["cause"] == "took more than 1 s for a move (hangs.py, line 5)"
    )
    assert len(among["talks"]["feedback"]["printed"]) < 2100


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to its limit")
def test_a_flood_of_memory_costs_only_that_student(tmp_path):
    students = marked(tmp_path, {"floods.py": script("bytearray(2**30)"), "ok.py": FIRST}, memory_gb=0.9)
    assert "more memory" in students["floods"]["feedback"]["likely_fix"] and students["ok"]["forfeits"] == 0


def test_without_fork_the_marks_are_the_same(tmp_path, monkeypatch):
    forked = marked(tmp_path, {"a.py": LOTS})
    monkeypatch.setattr("railgym.arena.execution.host.CAN_FORK", False)
    assert marked(tmp_path, {}) == forked


def test_a_large_class_plays_a_tournament_with_few_processes_at_a_time(tmp_path):
    log = tmp_path / "counts"
    count = f"open({str(log)!r}, 'a').write(str(len(psutil.Process(os.getppid()).children())) + ' ')"
    contents = {f"{number}.py": script(top=f"import psutil; {count}") for number in range(20)}
    assert arena.evaluate("choo_choo", [write(tmp_path / "class", contents)], total_games=60, **RULES)["forfeits"] == 0
    assert max(map(int, log.read_text().split())) == 16


def test_a_stopped_marking_carries_on_and_a_late_submission_plays_alone(tmp_path):
    log = tmp_path / "loaded"
    work = {f"{name}/a.py": script(top=f"open({str(log)!r}, 'a').write({name!r})") for name in "abc"}
    folder, journal = write(tmp_path / "class", dict(list(work.items())[:2])), tmp_path / "journal"
    first = marked(folder, {}, journal=journal)
    later = marked(folder, work, journal=journal)
    assert log.read_text() == "abc" and (later["a"], later["b"]) == (first["a"], first["b"])
    random.Random(0).choice(sorted(journal.iterdir())).write_text("{")
    assert marked(folder, {}, journal=journal) == later and len(log.read_text()) == 4
    marked(folder, {"a/data.txt": "changed"}, journal=journal)
    assert log.read_text()[4:] == "a"
    marked(folder, {}, journal=journal, seed=1)
    assert log.read_text()[5:] == "abc"


def test_the_students_check_gives_the_teachers_verdict(tmp_path, capsys):
    own = {"ann.zip": zipped(FILES), "bo.zip": zipped({"a.py": WITH_FILES, "helper.py": FILES["helper.py"]})}
    students = marked(tmp_path, own)
    for name, code in (("ann", 0), ("bo", 1)):
        assert check(["choo_choo", tmp_path / f"{name}.zip", *FLAGS, "--games", "8"]) == code
        said = capsys.readouterr().out
        verdict = "It has no mark yet" if code else f"It scored {students[name]['score']:.3f}"
        assert verdict in said and ("NOT READY" in said) == bool(code)
    assert students["bo"]["cause"] in said and "weights.txt" in said


@pytest.mark.skipif(not shutil.which("bash"), reason="Gradescope runs it with bash")
def test_the_autograder_writes_gradescopes_results(tmp_path):
    write(tmp_path, {"submission/agent.py": GREEDY})
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    env = os.environ | {"AUTOGRADER": str(tmp_path), "PATH": path}
    subprocess.run(["bash", ROOT / "examples" / "gradescope" / "run_autograder"], env=env, check=True)
    results = json.loads((tmp_path / "results" / "results.json").read_text())
    assert 8 < results["score"] == results["tests"][0]["score"] <= 10 and "own greedy-v0" in results["output"]
    assert results["leaderboard"][0]["value"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"points": 10, "scale": {"greedy": 0, "random": 1}}, "a higher score must get more"),
        ({"points": 10, "scale": {"greedy": 1}}, "two or more anchors"),
        ({"points": 0}, "points"),
        ({"due": "2027-01-15"}, "a date and a time"),
        ({"against": "pretrained"}, "standard tiles"),
    ],
)
def test_bad_settings_are_refused_before_any_student_plays(tmp_path, settings, cause):
    with pytest.raises(ValueError, match=cause):
        marked(tmp_path, {"a.py": script(top=f"open({str(tmp_path / 'ran')!r}, 'w')")}, **settings)
    assert not (tmp_path / "ran").exists()


def test_stored_marks_still_open(tmp_path):
    results = arena.load_results(DATA / "marks-v1.json")
    results.save_gradebook(write(tmp_path, {"in.csv": export("Canvas")}) / "in.csv", tmp_path / "out.csv")
    assert "Marked: 2 of 3" in str(results) and ",101,102,z,A,," not in (tmp_path / "out.csv").read_text("utf-8")
