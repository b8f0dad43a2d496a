name: release

on:
  push:
    # Not a moving tag such as v1, by which the action may be called.
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  release:
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # for the changelog
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          # The Go that the tests ran on, and nothing that another job cached.
          go-version: "1.26"
          check-latest: true
          cache: false
      - uses: goreleaser/goreleaser-action@v7
        with:
          version: "~> v2"
          # Each target compiles all of Kubernetes, so they take turns.
          args: release --clean --parallelism 1 --timeout 110m
        env:
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
