site_name: railgym
site_dir: build/site
use_directory_urls: false
exclude_docs: site/
hooks: [docs/site/hooks.py]

theme:
  name: material
  font: false
  palette: { primary: teal }
  features: [navigation.sections, navigation.footer, content.code.copy]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_labels: false
            separate_signature: true
            merge_init_into_class: true
            inherited_members: true
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }

markdown_extensions: [pymdownx.superfences, pymdownx.highlight, tables, { toc: { permalink: true } }]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - install.md
  - Play:
      - playing.md
      - choo_choo.md
      - wagon_dice.md
  - Train an agent:
      - training.md
      - agents.md
      - environments.md
      - frameworks.md
  - Compare an algorithm:
      - algorithms.md
      - benchmark.md
      - arena.md
      - exploitability.md
      - optimal.md
      - results.md
      - performance.md
  - Teach a course:
      - teaching.md
      - competition.md
      - glossary.md
  - Reference:
      - api.md
      - reference/envs.md
      - reference/agents.md
      - reference/training.md
      - reference/arena.md
      - reference/play.md
      - reference/commands.md
      - files.md
      - architecture.md
