"""A Sphinx extension that writes docs/api/ from the package's public names and docstrings."""

import inspect
import re
import shutil
from pathlib import Path

from sphinx.ext.napoleon import Config, GoogleDocstring

import crowdppl as cp
from crowdppl.data.base import Data
from crowdppl.results.fit import INTERNAL

# The containers' other members serve the engines.
OF_CONTAINERS = [
    *("from_annotations", "from_complementary", "from_tags"),
    *("responses", "candidates", "distributions", "styles", "has_ties"),
    *("to_frame", "vote_shares", "subset", "hold_out", "without_labels", "with_design"),
]
ABOUT_CONTAINERS = """\
In every container, `items`, `workers` and `classes` (or `tags`) hold your names, in the order of
the arrays' axes. `n_items`, `n_workers`, `n_classes` (or `n_tags`) and `n_answers` are the sizes,
and `notes` says what was dropped or merged in reading."""
# Indented lines after an empty one, such as a model's story, unless they continue a section.
INDENTED = re.compile(r"^(?=\S)(?!\w+:$).*\n\n((?: {4}.*\n+)+)", re.MULTILINE)


def pages():
    """Each page's title and entries, by the name of its file."""
    top = dict(sorted(public(cp).items(), key=lambda pair: pair[0].swapcase()))
    modules = {name: x for name, x in top.items() if inspect.ismodule(x)}
    containers = {name: x for name, x in top.items() if inspect.isclass(x) and issubclass(x, Data)}
    others = [name for name in top if name not in {*modules, *containers, "Fit"}]
    internal = ", ".join(sorted(INTERNAL))
    return {
        "functions": ["Functions", *(entry(name, top[name]) for name in others)],
        "fit": ["Fit", entry("Fit", cp.Fit, "members:", f"exclude-members: {internal}")],
        "containers": [
            "Containers",
            as_rst(ABOUT_CONTAINERS),
            *(container_entry(name, x) for name, x in containers.items()),
        ],
    } | {
        name: [f"cp.{name}", *(member_entry(f"{name}.{x}", y) for x, y in public(module).items())]
        for name, module in modules.items()
    }


def public(module):
    """The names in `__all__`, or without one, the module's classes."""
    classes = [name for name, value in vars(module).items() if inspect.isclass(value)]
    return {name: getattr(module, name) for name in getattr(module, "__all__", classes)}


def entry(name, value, *options):
    directive = "autoclass" if inspect.isclass(value) else "autofunction"
    body = "\n   :".join([f".. {directive}:: crowdppl::{name}", *options])
    return f".. index:: ! cp.{name}\n\n{body}"  # so that search finds it as people write it


def container_entry(name, container):
    members = ", ".join(x for x in OF_CONTAINERS if hasattr(container, x))
    return entry(name, container, f"members: {members}", "undoc-members:")


def member_entry(name, value):
    """A model of the zoo is used through `cp.fit`, but a base class through its methods."""
    has_methods = inspect.isclass(value) and not getattr(value, "citation", "")
    return entry(name, value, *["members:"] * has_methods)


def as_rst(text):
    """Docstrings are Markdown with Google's sections. Only their code and formulas differ."""
    pieces, end = [], 0
    for block in INDENTED.finditer(text := f"{text}\n"):
        pieces += [code_as_rst(text[end : block.start(1)]), "::\n\n", block[1]]
        end = block.end()
    return "".join([*pieces, code_as_rst(text[end:])])


def code_as_rst(prose):
    parts = re.split(r"`([^`]+)`", prose)
    parts[::2] = [re.sub(r"([*|])", r"\\\1", x) for x in parts[::2]]
    parts[2::2] = [re.sub(r"^(?=[\w(])", r"\\ ", x) for x in parts[2::2]]
    return "``".join(parts)


def convert_docstring(app, what, name, value, options, lines):
    # As an extension, Napoleon would take whatever precedes a property's first colon for its type.
    lines[:] = GoogleDocstring(as_rst("\n".join(lines)), Config(napoleon_use_param=False)).lines()


def hide_constructor(app, what, name, value, options, signature, returns):
    """A fit is made by `cp.fit`, and a container by its reader unless it documents arguments."""
    is_made = what == "class" and issubclass(value, cp.Fit | Data)
    return ("", None) if is_made and "Args:" not in value.__doc__ else None


def write_pages(app):
    folder = Path(app.confdir, "api")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, (title, *entries) in pages().items():
        text = "\n\n".join([f"{title}\n{'=' * len(title)}", *entries])
        (folder / f"{name}.rst").write_text(f"{text}\n", encoding="utf-8")


def setup(app):
    app.connect("builder-inited", write_pages)
    app.connect("autodoc-process-docstring", convert_docstring)
    app.connect("autodoc-process-signature", hide_constructor)
