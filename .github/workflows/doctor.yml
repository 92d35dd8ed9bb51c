name: doctor
on: [push, pull_request]
permissions:
  contents: read
jobs:
  doctor:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.x"
      # Install whatever your tools need here. With no copy of doctor.py, install
      # tool-doctor too, and call that.
      # A lock that is behind is only a warning. Add --locked to fail on that too.
      - run: python3 doctor.py --no-skip
