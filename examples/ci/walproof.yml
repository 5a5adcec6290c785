# Crash-tests a build that another job has made. Copy this file to .github/workflows/, and call it
# as "Test your patch" in walproof's manual shows.
name: walproof

on:
  workflow_call:
    inputs:
      walproof:
        description: What pip installs, such as a git URL or a wheel in this repository
        type: string
        required: true
      image:
        description: The Debian container that the builds were made in, which has their libraries
        type: string
        required: true
      patched:
        description: An artifact with build.tar, which holds a prefix or a tmp_install
        type: string
        required: true
      base:
        description: The same for the unpatched build
        type: string
        default: ""
      base-run-id:
        description: The workflow run that has that artifact, if it is not this one
        type: string
        default: ""
      arguments:
        description: More arguments of walproof pg, one on each line and with no quotes
        type: string
        default: ""
      shards:
        description: The numbers from 1 to the count of machines, in JSON
        type: string
        default: "[1, 2, 3, 4]"

permissions:
  actions: read
  contents: read

defaults:
  run:
    shell: bash

env:
  WALPROOF: ${{ inputs.walproof }}
  # The report takes a result for stale unless its build is at the same path there.
  WORK: /tmp/walproof-ci

jobs:
  shard:
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(inputs.shards) }}
    runs-on: ubuntu-24.04
    container: &container
      image: ${{ inputs.image }}
      options: --init --shm-size=2g
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - &get-patched
        uses: actions/download-artifact@v7
        with:
          name: ${{ inputs.patched }}
          path: walproof-builds/patched
      - &get-base
        if: inputs.base != ''
        uses: actions/download-artifact@v7
        with:
          name: ${{ inputs.base }}
          path: walproof-builds/base
          run-id: ${{ inputs.base-run-id || github.run_id }}
          github-token: ${{ github.token }}
      - &get-packages
        name: Install system packages
        run: apt-get update && apt-get install -y --no-install-recommends gcc git libc6-dev python3-venv
      - &get-walproof
        name: Install walproof
        run: python3 -m venv "$WORK/venv" && "$WORK/venv/bin/pip" install --quiet "$WALPROOF"
      - &unpack
        name: Unpack the builds
        run: |
          for build in walproof-builds/*; do
            mkdir -p "$WORK/${build##*/}"
            tar -xf "$build/build.tar" -C "$WORK/${build##*/}"
          done
      - name: Crash-test
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
          ARGUMENTS: ${{ inputs.arguments }}
        run: |
          mapfile -t arguments < <(tr -d '\r' <<<"$ARGUMENTS" | sed -E 's/^\s+|\s+$//g; /^$/d')
          if [ -d "$WORK/base" ]; then arguments+=(--base "$WORK/base"); fi
          # Only the report can judge 1 and 3: a function that this shard missed may run in another.
          "$WORK/venv/bin/walproof" pg --bin "$WORK/patched" --shard "$SHARD" "${arguments[@]}" ||
            case $? in 1 | 3) ;; *) exit 1 ;; esac
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: walproof-shard-${{ matrix.shard }}
          path: |
            walproof-out
            !walproof-out/results/*.json

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    container: *container
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
      - *get-patched
      - *get-base
      - *get-packages
      - *get-walproof
      - *unpack
      - uses: actions/download-artifact@v7
        with:
          pattern: walproof-shard-*
          merge-multiple: true
          path: walproof-out
      - name: Report
        run: |
          mkdir -p walproof-out
          "$WORK/venv/bin/walproof" report --format junit >walproof-out/junit.xml || true
          "$WORK/venv/bin/walproof" report
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: walproof-report
          path: walproof-out
