# Build with `uv run --group docs mkdocs build`, or read with `mkdocs serve` in its place.
site_name: crowdppl
site_description: Bayesian models for crowdsourced and weak labels
use_directory_urls: false # so that the pages also open from a folder
hooks: [docs/scripts/site_hooks.py]
watch: [README.md, src]

theme:
  name: material
  font: false # the site loads nothing from elsewhere
  icon: { logo: material/account-group }
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette: { primary: custom }
extra_css: [docs/site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            docstring_options: { warnings: false } # one entry may describe several arguments
            extensions: [docs/scripts/default_values.py]
            filters: ["!^_", "!^(of|apply_to)$"] # those two of Fit's are for the package itself
            members: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            line_length: 88
            show_bases: false
            show_signature_annotations: true
            show_labels: false
            show_attribute_values: false
            show_root_heading: true
            show_source: false

# Paths are from the repository's root. The hooks write the pages under reference/.
nav:
  - Home: README.md
  - Start:
      - docs/install.md
      - docs/choosing.md
      - docs/crowd-kit.md
      - Notebooks: notebooks/README.md
      - docs/limits.md
  - Data:
      - docs/input.md
      - docs/files.md
      - docs/datasets.md
      - Example files: examples/README.md
  - Models:
      - docs/zoo.md
      - docs/models.md
      - docs/default-model.md
      - docs/tags.md
      - docs/features.md
      - docs/latent-regression.md
      - docs/neural.md
      - docs/partial-labels.md
      - docs/distributions.md
      - docs/ratings.md
      - docs/comparisons.md
  - Using a fit:
      - docs/decisions.md
      - docs/estimates.md
      - docs/posteriors.md
      - docs/command-line.md
      - docs/scale.md
      - docs/saved-format.md
  - Extending:
      - docs/own-models.md
      - docs/adding-a-model.md
      - docs/architecture.md
  - API reference:
      - Functions: docs/reference.md
      - reference/fit.md
      - reference/containers.md
      - reference/models.md
      - reference/metrics.md
      - reference/plots.md
      - reference/neural.md
      - reference/datasets.md
  - About:
      - docs/benchmarks.md
      - CHANGELOG.md
