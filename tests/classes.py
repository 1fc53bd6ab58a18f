"""Made-up submissions and downloads, laid out as the course platforms do it."""

import io
import zipfile

RULES = {"mode": "wishes", "components": "mini"}
FLAGS = ["--mode", "wishes", "--components", "mini"]


def script(line="pass", top="pass"):
    """`top` is line 2, and `line` is line 5."""
    return f"""import os, sys, time
{top}
class Agent:
    def choose(self, env):
        {line}
        return env.legal_actions()[0]
def make_agent(seed):
    return Agent()
"""


def zipped(contents):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return data.getvalue()


def write(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
