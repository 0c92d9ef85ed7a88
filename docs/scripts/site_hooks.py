"""MkDocs hooks: lay the site out as the repository is, and write the API reference.

With one layout, a relative link works in both places, and the README is the home page. The
reference follows the package's public names, so a new name needs no entry here.
"""

import inspect
import json
import re
from pathlib import Path

from mkdocs.structure.files import File, Files

import crowdppl as cp
from crowdppl.data.answers import Answers

ROOT = Path(__file__).parents[2]
PUBLISHED = [
    *("README.md", "CHANGELOG.md", "CITATION.cff", "LICENSE"),
    *("docs/*.md", "docs/*.css", "docs/*.csv", "docs/images/*", "docs/scripts/*.py"),
    *("examples/*.*", "notebooks/README.md", "notebooks/*.ipynb"),
]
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


def on_files(files, config):
    theme = [file for file in files if file.src_dir != config.docs_dir]
    published = [
        File(str(path.relative_to(ROOT)), str(ROOT), config.site_dir, config.use_directory_urls)
        for pattern in PUBLISHED
        for path in ROOT.glob(pattern)
    ]
    written = [
        File.generated(config, f"reference/{name}.md", content="\n\n".join(parts))
        for name, parts in reference_pages().items()
    ]
    return Files([*theme, *published, *written])


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "docs/reference.md":
        names = [name for name, value in public(cp).items() if not has_own_page(value)]
        return "\n\n".join([markdown, *map(entry, sorted(names, key=str.swapcase))])
    # In a table, GitHub needs a bar inside code escaped, and MkDocs would show the backslash.
    return re.sub(r"`[^`\n]+`", lambda code: code[0].replace(r"\|", "|"), markdown)


def reference_pages():
    containers = {name: x for name, x in public(cp).items() if is_container(x)}
    in_zoo = [name for name, x in public(cp.models).items() if getattr(x, "citation", "")]
    bases = [name for name in public(cp.models) if name not in in_zoo]
    return {
        "fit": ["# Fit", entry("Fit", members=None, merge_init_into_class=False)],
        "containers": [
            "# Containers",
            ABOUT_CONTAINERS,
            *(
                entry(name, members=members_of(x), inherited_members=True, **hand_built(x))
                for name, x in containers.items()
            ),
        ],
        "models": [
            "# cp.models",
            "The classes of [the zoo](../docs/zoo.md), and then the base classes for a new model.",
            *(entry(f"models.{name}") for name in in_zoo),
            *(entry(f"models.{name}", members=None) for name in bases),
        ],
    } | {
        module: [f"# cp.{module}", *(entry(f"{module}.{x}") for x in public(getattr(cp, module)))]
        for module in ("metrics", "plots", "neural", "datasets")
    }


def entry(name, **options):
    """The mkdocstrings directive for `cp.<name>`."""
    options = {"heading": f"cp.{name}", "toc_label": name.split(".")[-1], **options}
    return f"::: crowdppl.{name}\n    options: {json.dumps(options)}"


def public(module):
    """The names in `__all__`, or without one, the module's classes."""
    classes = [name for name, value in vars(module).items() if inspect.isclass(value)]
    return {name: getattr(module, name) for name in getattr(module, "__all__", classes)}


def is_container(value):
    return inspect.isclass(value) and issubclass(value, Answers)


def has_own_page(value):
    return inspect.ismodule(value) or value is cp.Fit or is_container(value)


def members_of(container):
    return [name for name in OF_CONTAINERS if hasattr(container, name)]


def hand_built(container):
    """Show a constructor only where it is meant for users, as its docstring's Args tell."""
    return {"merge_init_into_class": "Args:" in container.__doc__}
