site_name: stiefel_torch
use_directory_urls: false # so that site/index.html opens without a server
exclude_docs: |
  *.py
  *.pyc
hooks:
  - docs/site_hooks.py

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

nav:
  - Start:
      - Overview: index.md
      - install.md
      - tutorial.md
      - challenge.md
  - The model:
      - method.md
      - goals.md
      - bars.md
      - trading.md
      - fund.md
      - Feature tables: ranking.md
  - Data and evidence:
      - data.md
      - Doubtful values: doubts.md
      - Members, groups and holdings: lists.md
      - validation.md
      - readings.md
      - report.md
  - Reference:
      - runs.md
      - sweeps.md
      - config.md
      - api.md
      - speed.md
      - changelog.md
  - Your own ideas:
      - extending.md
      - Examples: [own_loss.md, own_optimizer.md, own_model.md]
      - architecture.md
      - contributing.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/site_docstrings.py]
            heading_level: 3
            docstring_section_style: list
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
