name: scale-test

on:
  pull_request:
  schedule:
    - cron: "23 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: scale-test-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  # A cold build takes minutes, so every scenario shares one.
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          check-latest: true
          cache-dependency-path: go.sum
      - run: go build -o scalesim ./cmd/scalesim
      - uses: actions/upload-artifact@v6
        with:
          name: binary
          path: scalesim
          retention-days: 1

  embedded:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        scenario: [scale-1000, rolling-update, zone-outage]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          name: binary
      - uses: ./
        with:
          path: scalesim
          scenario: ${{ matrix.scenario }}
          # The weekly results have enough runs to serve as a baseline.
          args: |
            --repeat=${{ github.event_name == 'schedule' && 5 || 1 }}
            --timeout=30m
          artifact-name: embedded-${{ matrix.scenario }}

  kind:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          name: binary
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          check-latest: true
          cache: false
      - run: go install sigs.k8s.io/kind@latest
      - run: kind create cluster --kubeconfig "$RUNNER_TEMP/kubeconfig" --wait 3m
      - uses: ./
        with:
          path: scalesim
          scenario: smoke
          args: |
            --kubeconfig=${{ runner.temp }}/kubeconfig
            --controller=in-cluster
            --timeout=15m
          artifact-name: kind-smoke
