site_name: liminate-invariant
site_description: An async Python framework that holds AI agents to their word.
site_dir: build/site
use_directory_urls: false  # So that the built pages also open from the disk.

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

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
      toc_depth: 4

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., coverage, adapters]
          options:
            heading_level: 3
            filters: ["!^_"]
            show_root_heading: true
            show_source: false
            show_if_no_docstring: true
            separate_signature: true
            show_signature_annotations: true

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Concepts: concepts.md
  - Check an answer:
      - answers/agents.md
      - answers/data.md
      - answers/probes.md
      - answers/frameworks.md
      - answers/narratia.md
  - Gate a coding agent:
      - coding/verify.md
      - coding/agents.md
      - coding/tests.md
  - Guard a service:
      - services/guards.md
      - services/approvals.md
      - services/chats.md
      - services/proxy.md
      - services/audits.md
  - Find unchecked cases:
      - coverage/gaps.md
      - coverage/ci.md
  - Run in production:
      - operating/resuming.md
      - operating/stores.md
      - operating/batches.md
      - operating/temporal.md
      - operating/reports.md
  - Reference:
      - reference/api.md
      - reference/cli.md
      - reference/settings.md
      - reference/policy.md
      - reference/contracts.md
      - reference/results.md
      - reference/resolver.md
      - reference/formats.md
      - reference/limits.md
      - reference/from-0.1.1.md
  - Benchmarks: benchmarks.md
  - Contributing: contributing.md
