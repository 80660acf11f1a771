- id: liminate-invariant
  name: liminate-invariant verify
  description: Judge the commit, or else the branch, by the tests and the settings of its base.
  entry: liminate-invariant verify --staged
  language: python
  pass_filenames: false
  # Or a commit that only deletes files, tests for instance, would not be checked.
  always_run: true
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
