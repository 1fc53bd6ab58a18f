"""The wheel holds the whole package, and works away from the checkout."""

import os
import shutil
import tomllib
import zipfile
from pathlib import Path

from support import ROOT, python

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
FOLDERS = ("utils", "envs", "agents", "arena", "training", "ui")


def test_the_list_of_packages_is_complete():
    found = {path.parent.relative_to(ROOT).parts for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")}
    assert set(PROJECT["tool"]["setuptools"]["packages"]) == {
        "railgym",
        *(".".join(["railgym", *parts]) for parts in found),
    }
    assert {path.stem for path in ROOT.glob("*.py")} == {
        name.removeprefix("railgym-") for name in PROJECT["project"]["scripts"]
    }


def test_the_wheel_has_every_file_and_runs_by_itself(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for path in filter(Path.is_file, ROOT.iterdir()):
        shutil.copy(path, source)
    built = python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
        shipped = {name.removeprefix("railgym/") for name in wheel.namelist() if name.startswith("railgym/")}
    wanted = {
        path.relative_to(source).as_posix()
        for folder in FOLDERS
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    assert shipped == wanted | {"py.typed", *(path.name for path in ROOT.glob("*.py"))}
    code = "import railgym.evaluate as e; print(e.__file__); e.main('choo_choo random random --games 2'.split())"
    ran = python("-c", code, cwd=site, env=os.environ | {"PYTHONPATH": str(site)})
    assert str(site) in ran.stdout and "95% interval" in ran.stdout and "compiling" in ran.stderr
