"""Hooks for MkDocs. They add the README, the reference, and each file of the repository that a page links to."""

import logging
import re
import shutil
import tempfile
from pathlib import Path

import reference
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).parents[2]
SOURCE = ("utils", "envs", "agents", "arena", "training", "ui")
LINK_OUT_OF_DOCS = re.compile(r"\]\(\.\./([^)]+)\)")
log = logging.getLogger("mkdocs.hooks")  # a warning fails a strict build
copies = tempfile.TemporaryDirectory()


@event_priority(100)
def on_config(config):
    """mkdocstrings reads the source, and needs it in a folder with the package's name."""
    package = Path(copies.name, "railgym")
    for path in [*ROOT.glob("*.py"), *(path for folder in SOURCE for path in (ROOT / folder).rglob("*.py"))]:
        (package / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, package / path.relative_to(ROOT))
    config.plugins["mkdocstrings"].config.handlers["python"]["paths"] = [copies.name]


def on_files(files, config):
    gaps = [gap for paths in reference.PAGES.values() for path in paths for gap in reference.undocumented(path)]
    for gap in [*gaps, *reference.unexplained_flags()]:
        log.warning("Nothing explains %s", gap)
    readme = re.sub(r"\]\((?!http|#)", "](../", (ROOT / "README.md").read_text("utf-8")).replace("](../docs/", "](")
    pages = {f"reference/{name}.md": reference.page(name) for name in reference.PAGES}
    for name, text in (pages | {"index.md": readme, "reference/commands.md": reference.commands_page()}).items():
        files.append(File.generated(config, name, content=text))
    linked = {path for file in files.documentation_pages() for path in LINK_OUT_OF_DOCS.findall(file.content_string)}
    for path in linked:
        if (ROOT / path).exists():
            name, text = f"files/{path}.md", _listing(ROOT / path)
            files.append(File.generated(config, name, content=text, inclusion=InclusionLevel.NOT_IN_NAV))


def _listing(path):
    """A page with the text of a file, or of each file in a folder."""
    parts = ["---\nsearch: {exclude: true}\n---"]
    for file in sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]:
        language = {".py": "python", ".toml": "toml"}.get(file.suffix, "text")
        parts.append(f"# {file.relative_to(ROOT).as_posix()}\n\n````{language}\n{file.read_text('utf-8')}\n````")
    return "\n\n".join(parts)


def on_page_markdown(markdown, page, **_):
    return markdown if page.file.src_uri.startswith("files/") else LINK_OUT_OF_DOCS.sub(r"](files/\1.md)", markdown)
