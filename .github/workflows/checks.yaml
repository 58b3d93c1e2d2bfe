name: Checks

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
  # An advisory needs no commit to apply.
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup default 1.95 && rustup component add clippy rustfmt
      # The tests on real Pods need root.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup default 1.95
      - run: make audit
