name: build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    container: python:3.15-bookworm # the camera tests boot Debian's kernel
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - run: git config --global --add safe.directory '*' && bash .ci/run

  package:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, flavour: cpu, program: agecam/agecam }
          - { os: ubuntu-24.04, flavour: cuda, program: agecam/agecam }
          - { os: windows-2025, flavour: cpu, program: agecam/agecam-cli.exe }
          - { os: windows-2025, flavour: cuda, program: agecam/agecam-cli.exe }
          - { os: macos-15, flavour: cpu, program: agecam.app/Contents/MacOS/agecam }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: python -m pip install uv
      - if: runner.os == 'Windows'
        run: choco install innosetup --no-progress
      - run: sh packaging/uv.sh run --no-dev python packaging/build.py --flavour ${{ matrix.flavour }}
        shell: bash
      - run: python packaging/smoke_test.py build/${{ matrix.flavour }}/${{ matrix.program }}
      - uses: actions/upload-artifact@v7
        with:
          name: agecam-${{ matrix.os }}-${{ matrix.flavour }}
          path: dist/*

  release:
    if: github.ref_type == 'tag'
    needs: [check, package]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: agecam-*-cpu # a CUDA build may pass a release's limit of 2 GB a file
          path: dist
          merge-multiple: true
      - run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes
          gh release upload "$GITHUB_REF_NAME" dist/* --clobber
