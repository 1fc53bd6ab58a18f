"""A class's submissions: what is entered, what is skipped, the feedback and the marks."""

import csv
import html
import os
import runpy
import shutil
import zipfile

import pytest
from classes import FLAGS, RULES, script, write, zipped
from support import DATA, ROOT, python

from railgym import arena
from railgym.evaluate import main

MOODLE = "Li Wei_482913_assignsubmission_file"


def by_name(results):
    return {agent["name"]: agent for agent in results.get("agents") or results["students"]}


def test_every_item_is_entered_or_skipped_in_every_report(tmp_path, capsys):
    with_helper = {"me/main.py": script(top="import helper"), "me/helper.py": "", "__MACOSX/me/._main.py": "\0"}
    entered = {
        f"{MOODLE}/li_wei.py": script(),
        "Bo.zip": zipped(with_helper),
        "Cy/handed in.ZIP": zipped({"deep/er/x.PY": script().encode("utf-16")}),
        "=Di.py": script(),
        "Ed.py": script(),
        "Ed/agent.py": script(),
    }
    skipped = {
        "An.ipynb": ("An.ipynb", "nbconvert"),
        "Fay/work.ipynb": ("Fay", "nbconvert"),
        "Gus/a.py": ("Gus", "a.py, b.py"),
        "Gus/b.py": ("Gus", "several"),
        "Hal.py.txt": ("Hal.py.txt", "end in .py"),
        "Ian.rar": ("Ian.rar", ".zip"),
        "_mine.py": ("_mine.py", "starts with"),
        "manifest.json": ("manifest.json", "no .py script"),
        "settings.json": ("settings.json", "no .py script"),
        "<b>.pdf": ("<b>.pdf", "no .py script"),
    }
    folder = write(tmp_path / "class", entered | dict.fromkeys(skipped, script()))
    write(folder, dict.fromkeys(["manifest.json", "settings.json"], '{"course": 7}'))  # those of another program
    (folder / "Jo").mkdir()
    shutil.copytree(DATA / "run-v1", folder / "Kim" / "my run")
    outputs = [word for kind in ("json", "csv", "html") for word in (f"--{kind}", tmp_path / kind)]
    assert main(["choo_choo", folder, *FLAGS, "--games", "2", *outputs]) == 0
    results = arena.load_results(tmp_path / "json")
    assert set(by_name(results)) == {MOODLE, "Bo", "Cy", "=Di", "Ed.py", "Ed", "Kim"} and results["forfeits"] == 0
    assert results["walkovers"] == []
    reasons = {item["name"]: item["reason"] for item in results["skipped"]}
    assert len(reasons) == 10 and all(cause in reasons[name] for name, cause in [*skipped.values(), ("Jo", "empty")])
    reports = [capsys.readouterr().out, html.unescape((tmp_path / "html").read_text("utf-8"))]
    reports.append((tmp_path / "csv").read_text("utf-8"))
    for report in reports:
        assert all(name in report and reason in report for name, reason in reasons.items()) and MOODLE in report
    assert "<b>" not in (tmp_path / "html").read_text("utf-8")
    assert "'=Di" in reports[2]


def test_a_zip_of_the_class_or_of_one_student_can_be_named(tmp_path):
    write(tmp_path, {"all.zip": zipped({f"hw/{name}/x.py": script() for name in "ab"})})
    write(tmp_path, {"one.zip": zipped({"one/main.py": script(top="import helper"), "one/helper.py": ""})})
    results = arena.evaluate("choo_choo", [tmp_path / "all.zip", tmp_path / "one.zip"], 2, **RULES)
    assert list(by_name(results)) == ["a", "b", "one"] and not any(agent.forfeits for agent in results.agents)


def test_a_students_module_hides_the_teachers_but_no_library(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(write(tmp_path / "teacher", {"helpers.py": "1 / 0"}))
    own = {"a/main.py": script(top="import helpers, colorsys"), "a/helpers.py": "", "a/colorsys.py": "1 / 0"}
    assert arena.evaluate("choo_choo", [write(tmp_path / "class", own), "random"], 2, **RULES).agents[0].fault is None


@pytest.mark.slow
def test_what_one_student_sets_holds_for_that_student_and_for_no_other(tmp_path):
    """Each pair is what a script does at its top level, and a check in each move that only this script passes."""
    changes = {
        "closes": ("sys.stderr.close()", "sys.stderr.closed"),
        "rewraps": ("sys.stdout = io.TextIOWrapper(sys.stdout.buffer, 'ascii')", "sys.stdout.encoding == 'ascii'"),
        "moves": ("os.chdir('..')", "not os.path.exists('helper.py')"),
        "recurses": ("sys.setrecursionlimit(4321)", "sys.getrecursionlimit() == 4321"),
        "numpy": ("numpy.seterr(all='raise')", "numpy.geterr()['divide'] == 'raise'"),
        "warnings": ("warnings.simplefilter('error', FutureWarning)", "warnings.filters[0][2] is FutureWarning"),
        "dtype": ("torch.set_default_dtype(torch.float64)", "torch.zeros(1).dtype == torch.float64"),
        "gradients": ("torch.set_grad_enabled(False)", "not torch.is_grad_enabled()"),
    }
    checks, contents = ", ".join(check for _, check in changes.values()), {}
    for name, (change, _) in changes.items():
        expected = [other == name for other in changes]
        line = f"import helper; print(flush=True); assert helper.OWNER == {name!r}; assert [{checks}] == {expected}"
        contents[f"{name}/agent.py"] = script(line, top=f"import io, numpy, torch, warnings; {change}")
        contents[f"{name}/helper.py"] = f"OWNER = {name!r}"
    results = arena.evaluate("choo_choo", [write(tmp_path / "class", contents)], 2, **RULES)
    assert {agent.name: agent.fault for agent in results.agents} == dict.fromkeys(changes)


def test_a_bad_zip_writes_nothing_and_an_sb3_zip_needs_trust(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(write(tmp_path / "temp", {"kept": ""})))
    monkeypatch.setattr("railgym.arena.classroom.choice.MAX_BYTES", 10**6)
    link = zipfile.ZipInfo("link.py")
    link.external_attr = 0o120777 << 16
    bad = {
        "up": (zipped({"a.py": script(), "../escaped.py": ""}), "outside"),
        "windows": (zipped({"..\\escaped.py": ""}), "outside"),
        "absolute": (zipped({str(tmp_path / "escaped.py"): ""}), "outside"),
        "link": (zipped({link: "../x"}), "link"),
        "bomb": (zipped({"a.py": " " * 2_000_000}), "more than"),
        "cut": (zipped({"a.py": script()})[:60], "cannot be unpacked"),
        "model": ((DATA / "model-v1" / "model.zip").read_bytes(), "--trust-zip"),
    }
    folder = write(tmp_path / "class", {f"{name}.zip": data for name, (data, _) in bad.items()})
    results = arena.evaluate("choo_choo", [folder], 2, **RULES)
    assert all(cause in by_name(results)[name]["fault"] for name, (_, cause) in bad.items())
    assert results["games"] == 0 and "no game was played" in str(results) and not list(tmp_path.rglob("escaped.py"))
    assert os.listdir(tmp_path / "temp") == ["kept"]


@pytest.mark.parametrize(
    "settings",
    [{"games": 6, "regret": True}, pytest.param({"total_games": 24, "num_players": 3}, marks=pytest.mark.slow)],
)
def test_entries_that_cannot_play_win_nothing_and_lift_nobody(tmp_path, settings):
    rules = settings | (RULES if "regret" in settings else {"mode": "wishes"})
    good = {f"{name}.py": script(f"return env.legal_actions()[{index}]") for name, index in (("b", 0), ("d", -1))}
    broken = {"a.py": "def", "c.py": script(top="import absent"), "e.py": script("1 / 0"), "f.py": script("return 0")}
    alone, among = (
        arena.evaluate("choo_choo", [write(tmp_path / name, files), "greedy", "random"], **rules)
        for name, files in (("alone", good), ("among", good | broken))
    )
    for name, agent in by_name(alone).items():
        assert all(by_name(among)[name][key] == agent[key] for key in ("games", "score", "rating"))
    lowest = min(agent.rating["mean"] for agent in alone.agents)
    for name in "acef":
        own = by_name(among)[name]
        assert (own["score"], own["wins"], own["forfeits"]) == (0, 0, own["games"]) and own["rating"]["mean"] < lowest
    assert {among.agents[rival["agent"]].name for rival in by_name(among)["b"]["versus"]} <= {"d", "greedy", "random"}
    among.save_json(tmp_path / "out.json")
    assert str(arena.load_results(tmp_path / "out.json")) == str(among)


LATE = "if env.position()['turn'] > 4: "
FAULTS = {
    "asks": (script(LATE + "input()"), 5, "Remove input()"),
    "array": (script("import numpy; return numpy.array([4])"), 4, "not a list, a tuple or an array"),
    "tensor": (script("return T()", top="class T: __repr__ = lambda self: 'tensor(4)'"), 4, ".item()"),
    "illegal": (script(LATE + "return 0"), 4, "env.legal_actions()"),
    "hangs": (script("print('thinking'); time.sleep(99)"), 5, "loop that never ends"),
    "typo": (script("if True"), 5, "cannot read this line"),
    "absent": (script(top="import absent_library"), 2, "only the libraries"),
}


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    contents = {f"{name}.py": source for name, (source, _, _) in FAULTS.items()}
    contents["zipped.zip"] = zipped({"main.py": script(top="import mine"), "mine.py": "\n\nopen('weights.npy')"})
    contents["floods.py"] = script("print('x' * 5000); print('end', file=sys.stderr)", top="print('loading')")
    contents["bytes.py"] = script(top="print('Żółw 火车 \\x1b[2J'); os.write(1, b'\\xff\\xfe')")
    contents["strong.py"] = "from railgym import agents\ndef make_agent(seed): return agents.load('greedy', seed)"
    folder = write(tmp_path_factory.mktemp("class"), contents)
    return arena.mark("choo_choo", folder, games=20, move_seconds=1, **RULES)


@pytest.mark.parametrize("name", FAULTS)
def test_feedback_has_the_file_the_line_and_a_likely_fix(marked, name):
    source, line, fix = FAULTS[name]
    feedback = by_name(marked)[name]["feedback"]
    assert (feedback["file"], feedback["line"], feedback["code"]) == (
        f"{name}.py",
        line,
        source.split("\n")[line - 1].strip(),
    )
    assert fix in feedback["likely_fix"] and ("position" in feedback) == (name not in ("typo", "absent"))


def test_prints_are_kept_labelled_and_capped(marked, tmp_path):
    found = by_name(marked)
    flood = found["floods"]["feedback"]["printed"]
    assert flood.startswith("loading\nxxx") and flood.endswith("end\n") and "left out" in flood and len(flood) < 2100
    assert found["hangs"]["feedback"]["printed"] == "thinking\n" and found["asks"]["feedback"]["position"]["turn"] > 4
    assert (found["zipped"]["feedback"]["file"], found["zipped"]["feedback"]["line"]) == ("mine.py", 3)
    assert found["zipped"]["cause"].startswith("main.py:make_agent") and "xxx" not in str(marked)
    marked.save_feedback(tmp_path)
    letter = (tmp_path / "feedback-bytes.txt").read_text("utf-8")
    assert "What bytes printed:\n    | Żółw 火车 \\x1b[2J\n    | \\xff\\xfe" in letter and "floods" not in letter


def test_the_marks_sheet(marked, tmp_path):
    marked.save_marks(tmp_path / "marks.csv")
    rows = {row["student"]: row for row in csv.DictReader((tmp_path / "marks.csv").read_text("utf-8-sig").splitlines())}
    assert (rows["zipped"]["file"], rows["strong"]["doubt"]) == (
        "zipped.zip/main.py",
        "it loads railgym's own greedy-v0",
    )
    assert float(rows["strong"]["low"]) < 0.5 < float(rows["strong"]["high"]) and rows["strong"]["forfeits"] == "0"
    assert rows["strong"]["rank"] and rows["asks"]["rank"] == rows["typo"]["rank"] == ""
    assert rows["typo"]["score"] == "" and rows["typo"]["cause"].endswith("(typo.py, line 5)")


def test_marks_need_submissions(tmp_path, capsys):
    assert main(["choo_choo", "greedy", "random", "--marks", tmp_path / "out"]) == 2
    assert "no folder or zip of submissions" in capsys.readouterr().err


SLOW_KERNEL = """
import time, numba.core.event
from railgym.envs.core.jit import kernel
class Slow(numba.core.event.Listener):
    def on_start(self, event):
        end = time.process_time() + 1.5
        while time.process_time() < end: pass
    def on_end(self, event): pass
numba.core.event.register("numba:compile", Slow())
@{}
def one(): return 1
"""


def test_our_compiling_is_off_the_clock_and_a_students_own_is_on_it(tmp_path):
    for name, decorator in (("ours", "kernel"), ("theirs", "numba.njit")):
        write(
            tmp_path,
            {f"{name}/agent.py": script("slow.one()", "import slow"), f"{name}/slow.py": SLOW_KERNEL.format(decorator)},
        )
    found = by_name(arena.evaluate("choo_choo", [tmp_path, "greedy"], 2, move_seconds=1, **RULES))
    assert found["ours"]["forfeits"] == 0 and "more than 1 s" in found["theirs"]["fault"]


@pytest.mark.slow
def test_search_forfeits_nothing_with_an_empty_cache(tmp_path):
    wrapper = "from railgym import agents\ndef make_agent(seed): return agents.load('search', seed=seed)"
    arguments = ["choo_choo", write(tmp_path / "class", {"a.py": wrapper}), "random", "--mode", "switcher"]
    arguments += ["--games", "4", "--move-seconds", "1", "--json", tmp_path / "out.json"]
    python(ROOT / "evaluate.py", *arguments, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "numba")})
    assert arena.load_results(tmp_path / "out.json").agents[0].forfeits == 0


@pytest.mark.slow
def test_the_check_gives_the_tournaments_verdict(tmp_path, capsys):
    check = runpy.run_path(str(ROOT / "examples" / "competition" / "check.py"))["check"]
    write(tmp_path, {"needs.py": script(top="import beside"), "beside.py": "", "An.ipynb": "{}"})
    assert not check(tmp_path / "needs.py") and "ModuleNotFoundError" in capsys.readouterr().out
    assert not check(tmp_path / "An.ipynb") and "nbconvert" in capsys.readouterr().out
    (tmp_path / "mine").mkdir()
    shutil.copy(ROOT / "examples" / "competition" / "agent.py", tmp_path / "mine" / "any name.py")
    assert check(shutil.make_archive(tmp_path / "handed-in", "zip", tmp_path, "mine"))
    assert "against greedy-v0" in capsys.readouterr().out
