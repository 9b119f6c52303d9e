name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal -c clippy -c rustfmt
      # The tests make namespaces, and one mounts a disk.
      - run: sudo --preserve-env env "PATH=$PATH" .ci/run

  package:
    strategy:
      fail-fast: false
      matrix:
        # A program needs the glibc that it was built on, so Linux builds in an older system than the runner's.
        include:
          - { os: ubuntu-24.04, container: "rust:1.95.0-bookworm" }
          - { os: ubuntu-24.04-arm, container: "rust:1.95.0-bookworm" }
          - { os: macos-26 }
          - { os: macos-26-intel }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: "scripts/test --quick domain:: config:: cli:: arguments:: layout:: ledger:: mcp:: metering:: setup:: tool_reference::"
        if: runner.os == 'macOS'
      - run: scripts/package
      - run: npm install --global ./dist/*.tgz && hcx demo
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.os }}
          path: dist/

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [test, package]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
