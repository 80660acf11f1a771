# Copy this to .github/workflows/verify.yml.
name: verify

on:
  pull_request:
  pull_request_review:  # A reviewer's approval accepts the edits that need a person.
    types: [submitted, dismissed]
  merge_group:

permissions:
  contents: read
  pull-requests: read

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
