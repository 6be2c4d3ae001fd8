# A GitHub Actions workflow: copy it to .github/workflows/. A tag such as v0.2.0 gives a draft release with
# an archive and two wheels for each system. It uploads to no registry.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
      # For a Windows machine that has no assembler.
      AWS_LC_SYS_PREBUILT_NASM: 1
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the tools
        run: |
          rustup toolchain install 1.95 --profile minimal --target "$TARGET"
          rustup default 1.95
          pip install 'maturin>=1.10,<2'
      - name: Prepare a static build
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
          # A static binary runs on any libc, so its wheel gets both tags.
          echo "TAGS=manylinux2014 musllinux_1_1" >>"$GITHUB_ENV"
      - name: Leave jemalloc out on Arm, where its test for atomics fails with musl-gcc
        if: runner.os == 'Linux' && runner.arch == 'ARM64'
        run: echo FEATURES=--no-default-features >>"$GITHUB_ENV"
      - name: Build the binary and the wheels
        run: |
          read -ra tags <<<"${TAGS:+--compatibility $TAGS}"
          maturin build --release --locked --out dist --manifest-path runtime-tokio/Cargo.toml --target "$TARGET" "${tags[@]}" ${FEATURES:+"$FEATURES"}
          maturin build --release --locked --out dist --manifest-path core/python/Cargo.toml
      - name: Try them
        run: |
          pip install --no-index --find-links dist toolgate toolgate-parser
          toolgate demo
          python core/python/tests/test_parser.py
      - name: Pack the binary
        run: |
          mkdir "toolgate-$TARGET"
          cp LICENSE README.md "target/$TARGET/release/toolgate${{ runner.os == 'Windows' && '.exe' || '' }}" "toolgate-$TARGET"
          tar -czf "dist/toolgate-$TARGET.tar.gz" "toolgate-$TARGET"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.whl *.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*
