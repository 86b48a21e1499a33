# Zensical's configuration. build_docs.py copies it into build/, and stages the pages in docs_dir.
site_name: agecam
docs_dir: pages
site_dir: site
use_directory_urls: false # so that the site also opens from disk

theme:
  font: false # no requests to a font service
  features: [content.code.copy, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../app]
          options:
            heading_level: 2
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

validation:
  anchors: warn
  omitted_files: warn

nav:
  - Home: README.md
  - Guide:
      - docs/guide/window.md
      - docs/guide/streams.md
      - docs/guide/inspecting.md
      - docs/guide/evaluating-models.md
      - docs/guide/fine-tuning.md
      - docs/guide/audience.md
      - docs/guide/reports.md
      - docs/guide/live-page.md
      - docs/guide/home-assistant.md
      - docs/guide/footage.md
      - docs/guide/blurring.md
      - docs/guide/blur-review.md
      - docs/guide/collections.md
      - docs/guide/troubleshooting.md
  - Reference:
      - docs/reference/command-line.md
      - docs/reference/python.md
      - docs/reference/api.md
      - docs/reference/http-api.md
      - docs/reference/formats.md
      - models/README.md
      - docs/reference/performance.md
      - docs/reference/privacy-and-limits.md
      - docs/reference/platforms.md
      - CHANGELOG.md
  - Development:
      - CONTRIBUTING.md
      - docs/development/architecture.md
      - docs/development/detection.md
      - docs/development/tracking.md
      - docs/development/inference.md
      - docs/development/training.md
      - docs/development/papers.md
      - docs/development/building.md
