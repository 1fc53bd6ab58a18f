"""A report as an HTML page that needs no other file, no network and no scripts."""

import base64
import io
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from railgym.arena.reports.model import Report, Review, interval
from railgym.utils.text import printable, short_names


def fill(template: str, **values: Any) -> str:
    """Fill a template, whose path is given from arena/. Every value is escaped, with control characters spelt out."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("railgym.arena", ""),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"kind": lambda part: type(part).__name__, "interval": interval, "short": short_names}
    return environment.get_template(template).render(values).lstrip()


def as_html(report: Report, path: Path) -> str:
    """`path` is where the page will lie. Its reviews are written beside it."""

    def write_review(review: Review) -> str | None:
        address = f"{path.stem}-reviews/{review.name}.html"
        try:
            review.save(path.parent / address)
        except (ValueError, OSError) as error:
            warnings.warn(f"{review.name} gets no review: {error}", stacklevel=2)
            return None
        return "./" + quote(os.fsencode(address))

    return fill("reports/page.html", report=report, write_review=write_review, image=_image)


def _image(draw: Callable[[], Any]) -> str:
    from railgym.arena.reports.plots import names_as_text

    with names_as_text():
        drawn, svg = draw(), io.StringIO()
        if isinstance(drawn, str):
            svg.write(drawn)
        else:
            drawn.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue().encode()).decode()}"
