name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      # The minimum version, as in Cargo.toml.
      RUSTUP_TOOLCHAIN: 1.95.0
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt

      # With no micromamba here, RocksDB is compiled. It is saved at once, so that a failing test does not lose it.
      - uses: actions/cache/restore@v5
        id: rocksdb
        with:
          path: ~/.cache/regnal
          key: rocksdb-ubuntu-24.04-${{ runner.arch }}-${{ hashFiles('scripts/setup') }}
      - run: make setup
      - uses: actions/cache/save@v5
        if: steps.rocksdb.outputs.cache-hit != 'true'
        with:
          path: ~/.cache/regnal
          key: ${{ steps.rocksdb.outputs.cache-primary-key }}

      - uses: Swatinem/rust-cache@v2
        with:
          cache-on-failure: true
      - run: .ci/run

      # The seeds are fresh and the timing is real, so a failure may never come again.
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: jepsen-like
          path: target/jepsen-like
          if-no-files-found: ignore
