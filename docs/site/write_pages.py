"""Writes the site's pages into build/pages: the manual, the README, the reference and the files that they link to."""

import re
import shutil
import sys
from pathlib import Path

import commands
import reference

ROOT = Path(__file__).parents[2]
OUT = ROOT / "build" / "pages"
LINK_OUT_OF_DOCS = re.compile(r"\]\(\.\./([^)]+)\)")
NAVIGATION = {
    "Start": ["install"],
    "Play": ["playing", "choo_choo", "wagon_dice"],
    "Train an agent": ["training", "agents", "environments", "frameworks"],
    "Compare an algorithm": ["algorithms", "benchmark", "arena", "exploitability", "optimal", "results", "performance"],
    "Teach a course": ["teaching", "competition", "glossary"],
    "Reference": ["api", *(f"reference/{name}" for name in reference.PAGES), "files", "architecture"],
    "Commands": [f"commands/{name}" for name in commands.PARSERS],
}


def index():
    """The README, with its links as if it lay in docs/, and the navigation."""
    text = re.sub(r"\]\((?!http|#)", "](../", (ROOT / "README.md").read_text("utf-8")).replace("](../docs/", "](")
    for caption, names in NAVIGATION.items():
        text += "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", "", *names, "```\n"])
    return text


def listing(path):
    """A page with the text of a file, or of each file in a folder."""
    parts = ["---\norphan: true\nnosearch: true\n---", f"# `{path.relative_to(ROOT).as_posix()}`"]
    for file in sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]:
        if path.is_dir():
            parts.append(f"## `{file.name}`")
        language = {".py": "python", ".toml": "toml"}.get(file.suffix, "text")
        parts.append(f"````{language}\n{file.read_text('utf-8')}\n````")
    return "\n\n".join(parts)


def write(name, text):
    (OUT / name).parent.mkdir(parents=True, exist_ok=True)
    (OUT / name).write_text(text, "utf-8")


def main():
    if gaps := [*reference.undocumented(), *commands.unexplained_flags()]:
        sys.exit("\n".join(f"Nothing explains {gap}" for gap in gaps))
    shutil.copytree(ROOT / "docs" / "images", OUT / "images")
    manual = {path.name: path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md")}
    for name, text in (manual | {"index.md": index()}).items():
        text = text.replace("](../README.md", "](index.md")
        write(name, LINK_OUT_OF_DOCS.sub(r"](files/\1.md)", text))
        for path in LINK_OUT_OF_DOCS.findall(text):
            if (ROOT / path).exists():  # or else Sphinx reports the link
                write(f"files/{path}.md", listing(ROOT / path))
    for name in reference.PAGES:
        write(f"reference/{name}.md", reference.page(name))
    for name, parser in commands.PARSERS.items():
        write(f"commands/{name}.md", commands.page(name, parser))


if __name__ == "__main__":
    main()
