"""The wheel holds the whole package, and works away from the checkout."""

import ast
import importlib
import os
import re
import shutil
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from support import ROOT, python

import railgym
from railgym import course

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
FOLDERS = ("utils", "envs", "agents", "arena", "training", "ui")
DISTRIBUTIONS = {
    "PIL": "pillow",
    "yaml": "pyyaml",
    "pygame": "pygame-ce",
    "pyspiel": "open_spiel",
}  # where the module's name differs
# Only these files may import what an extra installs.
EXTRA_OF = {
    "arena/execution/workers.py": "cluster",
    "envs/openspiel.py": "openspiel",
    "envs/rendering/renderer.py": "notebook",
    "examples/openspiel_mcts.py": "openspiel",
    "ui/notebook.py": "notebook",
}


def distribution(text):
    """The distribution that a module's name or a requirement stands for."""
    name = re.match(r"[\w-]+", text)[0]
    return DISTRIBUTIONS.get(name, name).lower().replace("_", "-")


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]


def test_every_import_is_declared():
    extras, undeclared = PROJECT["project"]["optional-dependencies"], []
    scripts = [path for folder in ("examples", "recipes") for path in (ROOT / folder).rglob("*.py")]
    source = [*ROOT.glob("*.py"), *(path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py"))]
    for path in source + scripts:
        file = path.relative_to(ROOT).as_posix()
        requirements = PROJECT["project"]["dependencies"] + extras.get(EXTRA_OF.get(file), [])
        declared = set(map(distribution, requirements))
        own = {"railgym", *(script.stem for script in scripts if path in scripts)}
        modules = set(imported(path)) - sys.stdlib_module_names - own
        undeclared += [(file, module) for module in modules if distribution(module) not in declared]
    assert undeclared == []


def test_every_dependency_has_a_lower_bound_for_make_test_lowest():
    extras = PROJECT["project"]["optional-dependencies"]
    needed = PROJECT["project"]["dependencies"] + [
        line for name in extras if name not in ("dev", "docs") for line in extras[name]
    ]
    pins = python(ROOT / "compat" / "lowest.py").stdout.split()
    assert all(re.fullmatch(r"[\w-]+==[\d.]+", pin) for pin in pins)
    assert sorted(map(distribution, pins)) == sorted(map(distribution, needed))


@pytest.mark.parametrize(
    ("system", "machine", "version", "is_pinned"),
    [
        ("linux", "x86_64", "3.11", True),
        ("win32", "AMD64", "3.14", True),
        ("linux", "x86_64", "3.15", False),
        ("darwin", "arm64", "3.12", False),  # macOS 13 has only older wheels
        ("darwin", "x86_64", "3.12", False),
        ("win32", "ARM64", "3.12", False),
    ],
)
def test_torch_is_pinned_only_where_that_release_has_a_wheel(system, machine, version, is_pinned):
    pin = Requirement((ROOT / "constraints.txt").read_text().splitlines()[-1])
    environment = {"sys_platform": system, "platform_machine": machine, "python_version": version}
    assert pin.marker.evaluate(environment) == is_pinned


def test_the_list_of_packages_is_complete():
    found = {path.parent.relative_to(ROOT).parts for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")}
    assert set(PROJECT["tool"]["setuptools"]["packages"]) == {
        "railgym",
        *(".".join(["railgym", *parts]) for parts in found),
    }
    assert {path.stem for path in ROOT.glob("[a-z]*.py")} == {
        name.removeprefix("railgym-") for name in PROJECT["project"]["scripts"]
    }


def test_the_wheel_has_every_file_and_runs_by_itself(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in (*FOLDERS, "examples"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", "*.ipynb"))
    for path in filter(Path.is_file, ROOT.iterdir()):
        shutil.copy(path, source)
    built = python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
        shipped = {name.removeprefix("railgym/") for name in wheel.namelist() if name.startswith("railgym/")}
    wanted = {
        path.relative_to(source).as_posix()
        for folder in (*FOLDERS, "examples")
        for path in (source / folder).rglob("*")
        if path.is_file() and not path.is_relative_to(source / "examples" / "runs")
    }
    assert shipped == wanted | {"py.typed", *(path.name for path in ROOT.glob("*.py"))}
    code = "import railgym.evaluate as e; print(e.__file__); e.main('choo_choo random random --games 2'.split())"
    ran = python("-c", code, cwd=site, env=os.environ | {"PYTHONPATH": str(site)})
    assert str(site) in ran.stdout and "95% interval" in ran.stdout and "compiling" in ran.stderr
    assert next(tmp_path.glob("*.whl")).name.startswith(f"railgym-{railgym.__version__}-")
    copied = python("-m", "railgym.course", tmp_path / "course", cwd=site)
    assert copied.returncode == 0 and len(list((tmp_path / "course").glob("[0-9]*.py"))) == 8


@pytest.mark.parametrize("entry", PROJECT["project"]["scripts"].values())
def test_every_command_tells_the_version_that_is_cited(entry, capsys):
    with pytest.raises(SystemExit, match="0"):
        importlib.import_module(entry.partition(":")[0]).main(["--version"])
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    assert capsys.readouterr().out == f"railgym {citation['version']}\n" == f"railgym {railgym.__version__}\n"


def test_the_course_is_copied_without_its_solutions_and_keeps_a_teachers_changes(tmp_path):
    assert course.main([tmp_path]) == 0 and not (tmp_path / "solutions").exists()
    assert (tmp_path / "competition" / "agent.py").exists() and os.access(
        tmp_path / "gradescope" / "run_autograder", os.X_OK
    )
    (tmp_path / "1_aec_loop.py").write_text("mine")
    assert course.main([tmp_path, "--solutions"]) == 0 and (tmp_path / "solutions" / "solution_8.py").exists()
    assert (tmp_path / "1_aec_loop.py").read_text() == "mine"
    assert course.main([tmp_path / "1_aec_loop.py"]) == 2


BY_ID = """
import sys, warnings
warnings.filterwarnings("error", ".*Overriding")
import {}
assert not sys.modules.keys() & ["numba", "torch"]
import gymnasium, pettingzoo
pettingzoo.spec("parallel", "railgym/choo_choo-v0")
gymnasium.spec("railgym/DiceTurn-v0")
for name in ("WagonDice", "ChooChoo", "DiceTurn"):
    gymnasium.make(f"railgym/{{name}}-v0").reset(seed=0)
gymnasium.make_vec("railgym/WagonDice-v0", 2).reset(seed=0)
pettingzoo.make("aec", "railgym/wagon_dice-v0").reset(seed=0)
"""


@pytest.mark.parametrize("imports", ["railgym", "gymnasium, pettingzoo, railgym"])
def test_a_quick_import_gives_the_ids(imports):
    ran = python("-c", BY_ID.format(imports))
    assert ran.returncode == 0, ran.stderr
