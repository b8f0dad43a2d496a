name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          check-latest: true
          # These files make the cache's key. Only the first job to finish can save under a key, so no other has this one.
          cache-dependency-path: "**/go.sum"
      # .ci/run installs its own tools with it.
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: hack/action-namespaces.sh
      - run: .ci/run
