name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile default --target aarch64-unknown-linux-gnu,wasm32-unknown-unknown && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - uses: actions/setup-go@v5
        with:
          go-version-file: binaries/tests/ndnd/go.mod
          cache-dependency-path: binaries/tests/ndnd/go.sum
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run test lint system ndnd s3 manual web wasm fuzz python python-ndn ndncert firmware package rivals
        env:
          CHROMIUM: /usr/bin/google-chrome
      - run: bash .ci/pq rounds stack constant_time neon

  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --target wasm32-unknown-unknown && rustup default 1.95
      - run: bash .ci/run release

  # Third-party vectors are not kept in this repository. The repository variable VECTORS_URL names a
  # gzipped tar of the JSON files; without it this job shows as skipped.
  vectors:
    if: vars.VECTORS_URL != ''
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --target aarch64-unknown-linux-gnu && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - name: Vectors on every back end
        shell: bash
        env:
          VECTORS_URL: ${{ vars.VECTORS_URL }}
          NDNSEAL_VECTORS: ${{ runner.temp }}/vectors
        run: |
          mkdir "$NDNSEAL_VECTORS"
          curl --fail --location "$VECTORS_URL" | tar -xz -C "$NDNSEAL_VECTORS"
          bash .ci/pq vectors neon_vectors

  type-check:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        target: [aarch64-unknown-linux-gnu, aarch64-apple-darwin, thumbv7em-none-eabihf]
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile default --target ${{ matrix.target }} && rustup default 1.95
      - run: bash .ci/targets ${{ matrix.target }}

  minimum-rust:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.89 --profile minimal
      - run: cargo +1.89 check --locked --workspace --features ndnseal-python/extension
