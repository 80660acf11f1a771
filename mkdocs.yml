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
  - Guides:
      - Connect an agent:
          - guides/agents.md
          - guides/coding-agents.md
          - guides/hooks.md
          - guides/adapters.md
          - guides/teams.md
      - Check its work:
          - guides/data.md
          - guides/probes.md
          - guides/repositories.md
          - guides/verify.md
          - guides/sampling.md
          - guides/guards.md
          - guides/chats.md
          - guides/approvals.md
          - guides/proxy.md
          - guides/audits.md
          - guides/narratia.md
      - Test your checks:
          - guides/testing.md
          - guides/coverage.md
          - guides/effects.md
          - guides/pytest.md
          - guides/graphs.md
          - guides/serving.md
      - Run in production:
          - guides/resuming.md
          - guides/stores.md
          - guides/runs.md
          - guides/batches.md
          - guides/temporal.md
      - See what happened:
          - guides/reports.md
          - guides/logs.md
          - guides/tracing.md
      - Migrate:
          - guides/from-0.1.1.md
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
  - Benchmarks: benchmarks.md
  - Contributing: contributing.md
