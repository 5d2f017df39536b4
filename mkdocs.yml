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
  - Guides:
      - Overview: index.md
      - install.md
      - challenge.md
      - research.md
      - fund.md
      - extending.md
      - Examples: [own_head.md, own_loss.md, own_optimizer.md, own_model.md]
      - glossary.md
      - evidence.md
  - Details:
      - details/files.md
      - details/model.md
      - details/validation.md
      - details/trading.md
      - details/tables.md
      - details/runs.md
  - Reference:
      - reference/commands.md
      - reference/config.md
      - reference/python.md
      - reference/channels.md
  - The project:
      - changelog.md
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
