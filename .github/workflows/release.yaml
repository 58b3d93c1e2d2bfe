# The repository's variable REGISTRY_PREFIX names where to publish: see CONTRIBUTING.md.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  tag:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: scripts/release check-tag "$GITHUB_REF_NAME"

  checks:
    needs: tag
    uses: ./.github/workflows/checks.yaml

  linux:
    needs: tag
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: sudo apt-get update && sudo apt-get install --yes buildah
      - run: sudo scripts/release image
      # The programs of the tests are pinned for this processor.
      - if: runner.arch == 'X64'
        run: sudo --preserve-env env "PATH=$PATH" scripts/check-image
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: |
            dist/image-*.tar
            dist/files

  macos:
    needs: tag
    strategy:
      matrix:
        runner: [macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup default 1.95
      - run: scripts/release binary
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          # The second path keeps the folder files in the artifact.
          path: |
            dist/files
            dist/LICENSE

  publish:
    needs: [checks, linux, macos]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
      id-token: write
    env:
      PREFIX: ${{ vars.REGISTRY_PREFIX }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      # buildah, helm and cosign all read this login.
      - run: docker login "${PREFIX%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
        env:
          USERNAME: ${{ vars.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - run: scripts/release publish "$PREFIX"
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/files/*
        env:
          GH_TOKEN: ${{ github.token }}
