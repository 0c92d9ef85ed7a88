"""`cp.report`: one page that needs nothing but a browser."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import jinja2
import pandas as pd

from crowdppl.decisions.estimation.groups import Grouping
from crowdppl.decisions.reporting import (
    comparisons,
    crowd,
    groups,
    labels,
    open_answers,
    ratings,
    regions,
    spans,
)
from crowdppl.decisions.reporting.wording import GAP, Section, has_tags, spoken
from crowdppl.errors import InputError, counted
from crowdppl.files import PathLike, replacing
from crowdppl.results.fit import Fit

SHOWN_FILES = 3


def _diagnosis(fit: Fit) -> Section:
    diagnosis = fit.diagnose()
    findings = [x for x in diagnosis if x.topic != "data" and not x.remedy]
    return {"problems": diagnosis.problems, "findings": findings}


# For each name that a `Kind` can list: a heading, and the variables of templates/<name>.html, or
# None where these data have no such section. Its `tiles` and `problems` go to the top of the page.
SECTIONS: dict[str, tuple[str, Callable[[Fit], Section | None]]] = {
    "accuracy": ("How good are the labels?", labels.accuracy),
    "shares": ("How common is each class?", labels.shares),
    "groups": ("How do the groups compare?", groups.compared),
    "doubt": ("Which labels need a second look?", labels.doubt),
    "vote": ("Where do the labels differ from the vote?", labels.vote),
    "workers": ("Which workers can be trusted?", crowd.workers),
    "agreement": ("How far do the workers agree?", crowd.agreeing),
    "drift": ("Did anyone change during the job?", crowd.changes),
    "next": ("What should be labelled next?", crowd.advice),
    "drawings": ("Which images need a second look?", regions.drawings),
    "values": ("What are the items worth?", ratings.values),
    "raters": ("Which workers can be trusted?", ratings.raters),
    "intraclass": ("How far do the workers agree?", ratings.intraclass),
    "leaderboard": ("Which items are best?", comparisons.ranking),
    "judges": ("Which judges can be trusted?", comparisons.judges),
    "pairs": ("Which pairs should be asked next?", comparisons.advice),
    "answers": ("Which answers need a second look?", open_answers.answers),
    "distances": ("Which workers can be trusted?", open_answers.distances),
    "alpha": ("How far do the workers agree?", open_answers.alpha),
    "spans": ("What was marked?", spans.spans),
    "markers": ("Which workers can be trusted?", spans.markers),
    "overlap": ("How far do the workers agree?", spans.overlap),
    "data": ("What was dropped or merged?", lambda fit: {}),
    "diagnosis": ("How did the fit go?", _diagnosis),
}


def report(
    fit: Fit,
    path: PathLike,
    *,
    title: str | None = None,
    by: Grouping | None = None,
    within: Grouping | None = None,
) -> None:
    """Write an HTML page for someone who runs the job: the labels, the workers, and what to do.

    Left out, the `title` names the files that were read. `by` and `within` are as for
    `cp.contrasts`; left out, `by` is a level or a kept column with a few values, if there is one.
    """
    if not isinstance(fit, Fit):
        raise InputError(f"This takes the result of cp.fit or cp.load, not {type(fit).__name__}.")
    if not fit.kind.sections:
        raise InputError(
            f"There is no report of {fit.data.task} data. See cp.metrics and cp.plots."
        )
    is_grouped = by is not None or within is not None
    if is_grouped and "groups" not in fit.kind.sections:
        raise InputError(f"The report of {fit.data.task} data has no groups. Leave by= out.")
    # Another suffix is a slip, and may well be the name of the data.
    if Path(path).suffix.lower() not in {".html", ".htm"} and not Path(path).is_char_device():
        raise InputError(f"A report is an HTML file, so {path} must end in .html.")
    sections = {}
    for name in fit.kind.sections:
        heading, content = SECTIONS[name]
        is_asked = name == "groups" and is_grouped
        try:
            section = groups.compared(fit, by, within) if is_asked else content(fit)
        except InputError as error:
            if is_asked:
                raise
            section = {"refusal": str(error)}
        if section is not None:
            sections[name] = {"heading": heading, "tiles": (), "problems": (), **section}
    template = _environment(fit).get_template("page.html")
    page = template.render(title=_title(fit) if title is None else title, sections=sections)
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _title(fit: Fit) -> str:
    files = fit.data.sources
    more = f" and {counted(len(files) - SHOWN_FILES, 'other')}" * (len(files) > SHOWN_FILES)
    return f"Labelling report: {', '.join(files[:SHOWN_FILES])}{more}".removesuffix(": ")


def _environment(fit: Fit) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "fit": fit,
        "data": fit.data,
        "has_tags": has_tags(fit),
        "unit": "item-tag pair" if has_tags(fit) else "item",
    }
    environment.filters |= {
        "label": partial(spoken, fit),
        "counted": counted,
        "percent": lambda share, places=0: GAP if pd.isna(share) else f"{share:.{places}%}",
        "decimal": lambda value: GAP if pd.isna(value) else f"{value:z.2f}",
        "figure": ratings.figure,
        "number": lambda value: f"{value:,.0f}",
    }
    return environment
