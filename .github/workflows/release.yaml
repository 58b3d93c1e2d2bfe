# CONTRIBUTING.md names the variables and the secret that this needs.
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
      - if: ${{ !vars.REGISTRY_PREFIX || !vars.REGISTRY_USERNAME }}
        run: echo "set the variables REGISTRY_PREFIX and REGISTRY_USERNAME" >&2 && exit 1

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
          USERNAME: ${{ vars.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      - run: scripts/release publish "$PREFIX"
      - run: scripts/release upload
        env:
          GH_TOKEN: ${{ github.token }}
