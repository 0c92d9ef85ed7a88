"""Write docs/zoo.md from the catalogue: `uv run python docs/scripts/zoo_table.py`."""

from pathlib import Path

import crowdppl as cp
from crowdppl.kinds import KINDS
from crowdppl.models.catalogue import CATALOGUE
from crowdppl.models.feature_model import FeatureModel

PAGE = Path(__file__).parents[1] / "zoo.md"
INTRODUCTION = """\
# The zoo

<!-- Written by docs/scripts/zoo_table.py from the models' own files. Edit those, and run it. -->

Pass a name to `cp.fit(data, name)`, or use its class in `cp.models` to change its settings.
`cp.zoo()` and `crowdppl models` list the same catalogue. The guide to each kind of data says which
to try.

- **Methods** are the engines that can fit the model. The first is the usual choice.
  A model that lists `nuts` has a NumPyro program behind it, and so has draws and a likelihood.
- **Reconstructed** means that some of the formulas were worked out from a description, because the
  source's own could not be checked. Its results may differ from its authors'. Each class's
  docstring says which parts, and lists every known departure from the source.
"""
# Any other task's title is its plural.
TITLES = {
    "single-label": "Single labels",
    "features": "Single labels with features",
    "multi-label": "Tags",
    "partial-label": "Partial labels",
    "distribution": "Label distributions",
    "open": "Open answers",
}
HEADER = "| Name and class | Story | Methods | Source | Reconstructed |\n|---|---|---|---|---|"


def section_of(model):
    with_features = model.task == "single-label" and issubclass(model, FeatureModel)
    task = "features" if with_features else model.task
    return TITLES.get(task, task.capitalize() + ("es" if task.endswith("x") else "s"))


def row(entry):
    is_default = entry.Index in KINDS[entry.task].defaults
    cells = [
        f"`{entry.Index}`<br>`{CATALOGUE[entry.Index].__name__}`",
        "**A default.** " * is_default + entry.story.replace("|", r"\|"),
        ", ".join(entry.methods),
        entry.citation,
        "yes" if entry.reconstructed else "no",
    ]
    return f"| {' | '.join(cells)} |"


def page():
    sections = {}
    for entry in cp.zoo().itertuples():
        sections.setdefault(section_of(CATALOGUE[entry.Index]), []).append(row(entry))
    tables = ["\n".join([f"## {x}\n", HEADER, *rows, ""]) for x, rows in sections.items()]
    return "\n".join([INTRODUCTION, *tables])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
