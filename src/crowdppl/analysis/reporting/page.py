"""`cp.report`: one page that needs nothing but a browser."""

from typing import Any

import jinja2
import numpy as np
import pandas as pd

from crowdppl.analysis.reporting.sections import gather
from crowdppl.errors import counted
from crowdppl.files import PathLike, replacing
from crowdppl.results.fit import Fit

GAP = "\N{EN DASH}"


def report(fit: Fit, path: PathLike, *, title: str = "Labelling report") -> None:
    """Write an HTML page for someone who runs the job: the labels, the workers, and what to do."""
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
    has_tags = "tag" in fit.data.coordinates()

    def label(value: Any, gap: str = GAP) -> Any:
        if pd.isna(value):
            return gap
        is_state = has_tags and isinstance(value, bool | np.bool_)
        return ("present" if value else "absent") if is_state else value

    environment.globals["has_tags"] = has_tags
    environment.filters |= {
        "label": label,
        "counted": counted,
        "percent": lambda share, places=0: GAP if pd.isna(share) else f"{share:.{places}%}",
        "number": lambda value: f"{value:,.0f}",
    }
    return environment
