"""How the time and the memory of marking grow with the class. A tenth of the made-up agents are broken."""

import tempfile
import threading
import time
import zipfile
from pathlib import Path

import psutil
from measuring import show

from railgym import arena

AGENT = """import random
class Agent:
    def choose(self, env):
        {fault}
        return random.choice(env.legal_actions())
def make_agent(seed):
    return Agent()
OWN = {number}
"""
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
            script = AGENT.format(fault=fault, number=number)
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


def main() -> None:
    rows = []
    for students, games in ((100, 400), (100, 20), (1000, 20)):
        seconds, gigabytes = measure(students, games)
        rows.append((f"{students:,}", str(games), f"{seconds:.0f}", f"{gigabytes:.1f}"))
    show("Marking with two workers", ["Students", "Games each", "Seconds", "GB"], rows)
