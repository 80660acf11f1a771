# Copy this to .github/workflows/verify.yml.
name: verify

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
  merge_group:

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0  # The base must be in the clone.
          persist-credentials: false

      # Install whatever your tests need.
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install -e . pytest

      # Name the repository that you have liminate-invariant from, and a tag or a commit of it.
      - uses: OWNER/liminate-invariant@REF
        with:
          # With this label, a reviewer allows one pull request to change old tests.
          editable: ${{ contains(github.event.pull_request.labels.*.name, 'tests may change') && 'tests/**' || '' }}
