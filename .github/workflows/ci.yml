name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile default --target aarch64-unknown-linux-gnu && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - run: bash .ci/run test lint faults manual python-ndn package fuzz firmware
      - run: bash .ci/pq stack constant_time
      # Third-party vectors are not kept in this repository. The variable VECTORS_URL names a tar of
      # the four JSON files; without it this step fails.
      - name: Vectors on every back end
        env:
          VECTORS_URL: ${{ vars.VECTORS_URL }}
          NDNSEAL_VECTORS: ${{ runner.temp }}/vectors
        run: |
          mkdir "$NDNSEAL_VECTORS"
          curl --fail --location "${VECTORS_URL:?set the repository variable VECTORS_URL}" | tar -xz -C "$NDNSEAL_VECTORS"
          bash .ci/pq vectors neon

  minimum-rust:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.89 --profile minimal
      - run: cargo +1.89 check --locked --workspace
