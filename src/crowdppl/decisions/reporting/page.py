"""`cp.report`: one page that needs nothing but a browser."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import jinja2
import pandas as pd

from crowdppl.data.names import spelling
from crowdppl.decisions.edges import require_fit
from crowdppl.decisions.reporting.sections import GAP, gather, has_tags, kept_text, spoken
from crowdppl.errors import InputError, counted
from crowdppl.files import PathLike, replacing
from crowdppl.results.fit import Fit


def report(fit: Fit, path: PathLike, *, title: str = "Labelling report") -> None:
    """Write an HTML page for someone who runs the job: the labels, the workers, and what to do."""
    require_fit(fit)
    # Another suffix is a slip, and may well be the name of the data.
    if Path(path).suffix.lower() not in {".html", ".htm"} and not Path(path).is_char_device():
        raise InputError(f"A report is an HTML file, so {path} must end in .html.")
    items = fit.data.axes.items
    if items.nlevels > 1:  # the page has one column for them
        axes = replace(fit.data.axes, items=pd.Index(map(spelling, items)))
        fit = replace(fit, data=replace(fit.data, axes=axes))
    page = _environment(fit).get_template("page.html").render(title=title, **gather(fit))
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _environment(fit: Fit) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["has_tags"] = has_tags(fit)
    environment.filters |= {
        "kept": partial(kept_text, fit),
        "label": partial(spoken, fit),
        "counted": counted,
        "percent": lambda share, places=0: GAP if pd.isna(share) else f"{share:.{places}%}",
        "number": lambda value: f"{value:,.0f}",
    }
    return environment
