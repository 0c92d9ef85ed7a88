"""The manual as a site: `uv run --group docs sphinx-build -W -c docs . site/html`, at the root.

The site is laid out as the repository is. So a relative link works in both places, the pages need
no markup of Sphinx's own, and the README is the home page.
"""

import shutil
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent / "scripts"))

# The sidebar. A pattern adds the pages that are not named before it.
CONTENTS = {
    "Start": ["docs/install", "docs/input", "docs/crowd-kit", "docs/limits", "notebooks/README"],
    "Kinds of data": [
        *("docs/guides/labels", "docs/guides/features", "docs/guides/tags"),
        *("docs/guides/ratings", "docs/guides/comparisons", "docs/guides/spans"),
        *("docs/guides/texts", "docs/guides/regions", "docs/guides/*"),
    ],
    "Bayesian workflow": ["docs/workflow", "docs/own-models", "docs/scale"],
    "Decisions": ["docs/decisions"],
    "Reference": [
        *("docs/reference", "docs/zoo", "docs/benchmarks", "docs/architecture"),
        *("examples/README", "CHANGELOG"),
    ],
}
CHILDREN = {
    "README": CONTENTS,
    "notebooks/README": {"": ["[0-9]*"]},
    "docs/reference": {"": ["api/functions", "api/fit", "api/*"]},
}

project = "crowdppl"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx_copybutton", "api_pages"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "examples/README.md", "notebooks/*"]
exclude_patterns = [".*", "site"]  # so that the search for pages stays out of .venv
myst_heading_anchors = 4  # as a forge makes them
nb_execution_mode = "off"  # notebooks/run.py runs them; the site shows their saved outputs
nb_merge_streams = True

add_module_names = False
autodoc_member_order = "bysource"
maximum_signature_line_length = 88
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = project
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_show_copyright = html_show_sourcelink = False


def add_contents(app, page, source):
    for caption, pages in CHILDREN.get(page, {}).items():
        options = [":hidden:", ":glob:", *([f":caption: {caption}"] if caption else [])]
        source[0] += "\n".join(["", "```{toctree}", *options, *pages, "```", ""])


def add_index(app, error):
    home = Path(app.outdir, "README.html")
    if home.exists():
        shutil.copy(home, home.with_name("index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
