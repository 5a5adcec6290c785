name: test

on:
  push:
  pull_request:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.target }}
    strategy:
      fail-fast: false
      matrix:
        target: ${{ fromJSON((github.event_name == 'schedule' || github.event_name == 'workflow_dispatch') && '["test", "deep"]' || '["test"]') }}
    runs-on: ubuntu-24.04
    # As root on Debian, make installs whatever else it needs. Without an init, nothing would reap the servers that tests kill.
    container:
      image: debian:12
      options: --init --shm-size=2g
    timeout-minutes: ${{ matrix.target == 'deep' && 360 || 60 }}
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git make python3
      - uses: actions/checkout@v6
      - run: make "$TARGET"
        env:
          TARGET: ${{ matrix.target }}
      - if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: walproof-out-${{ matrix.target }}
          path: walproof-out

  actionlint:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - run: go run github.com/rhysd/actionlint/cmd/actionlint@v1.7.12 .github/workflows/test.yml examples/ci/walproof.yml
