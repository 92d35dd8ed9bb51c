- id: doctor
  name: tool-doctor
  description: Check that the repository's command-line tools keep their contract.
  # A script, so that the tools run in your environment and not in one of pre-commit's.
  language: script
  entry: doctor.py
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
- id: docs
  name: tool-doctor-docs
  description: Check that the commands in AGENTS.md, CLAUDE.md and skills still exist.
  language: script
  entry: tools/check_docs.py
  # A doc goes stale when some other file changes.
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
