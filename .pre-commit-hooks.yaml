- id: doctor
  name: tool-doctor
  description: Check that the repository's command-line tools keep their contract.
  # A script, so that the tools run in your environment and not in one of pre-commit's.
  language: script
  entry: doctor.py
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
