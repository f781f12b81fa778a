name: CI
on: [push, pull_request]
permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        command: [lint, run, test, docs, wheel test, sanitize, abi]
    # It has no CUDA toolkit, so these jobs leave that plugin out.
    container: debian:12
    env:
      KEYWAY_WARNINGS_AS_ERRORS: "ON"
    steps:
      - uses: actions/checkout@v4
      - run: ./dev ${{ matrix.command }}
