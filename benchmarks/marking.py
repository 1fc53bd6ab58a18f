"""How the time and the memory of marking grow with the class. A tenth of the made-up agents are broken."""

import sys
import tempfile
import threading
import time
import zipfile
from pathlib import Path

import psutil
from measuring import show

from railgym import arena

TEMPLATE = (Path(__file__).parent.parent / "examples" / "competition" / "agent.py").read_text()
LINE = '        me = env.position()["player"]\n'
FAULTS = [
    "1 / 0",
    "return 99",
    "import time; time.sleep(99)",
    "import os; os._exit(1)",
    "[bytearray(2**28) for _ in range(99)]",
]


def download(path: Path, students: int) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(students):
            fault = FAULTS[number // 10 % len(FAULTS)] if number % 10 == 0 else "pass"
            script = TEMPLATE.replace(LINE, f"        {fault}\n{LINE}") + f"\nOWN = {number}\n"
            archive.writestr(f"Student {number}_{number}_assignsubmission_file/agent.py", script)


def memory() -> int:
    """Of this process and all its children. A page that forks share counts once."""
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        try:
            info = process.memory_full_info()
        except psutil.Error:
            continue
        total += getattr(info, "pss", info.rss)
    return total


def measure(students: int, games: int) -> tuple[float, float]:
    """The seconds, and the most gigabytes."""
    peaks, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            peaks.append(memory())

    with tempfile.TemporaryDirectory() as folder:
        download(Path(folder, "download.zip"), students)
        threading.Thread(target=watch, daemon=True).start()
        began = time.perf_counter()
        results = arena.mark(
            "choo_choo", f"{folder}/download.zip", games=games, move_seconds=1, workers=2, mode="switcher"
        )
        done.set()
    assert sum(student["forfeits"] > 0 for student in results["students"]) == students // 10
    return time.perf_counter() - began, max(peaks) / 2**30


def main(games: int = 400, sizes: tuple[int, ...] = (100, 1000)) -> None:
    found = {students: measure(students, games) for students in sizes}
    first = found[sizes[0]][0]
    rows = [(f"{size:,}", f"{took:.0f}", f"{took / first:.1f}", f"{most:.1f}") for size, (took, most) in found.items()]
    show(f"Marking with two workers, {games} games each", ["Students", "Seconds", "× the first", "GB"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
