#!/usr/bin/env bash
# Builds the release archive of one target, such as linux_amd64, into dist/ and
# publishes nothing. GoReleaser alone would build all four.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

target=${1:-$(go env GOOS)_$(go env GOARCH)}
if [[ ! $target =~ ^(linux|darwin)_(amd64|arm64)$ ]]; then
  echo "usage: hack/snapshot.sh [{linux,darwin}_{amd64,arm64}]" >&2
  exit 2
fi
mkdir -p hack/out
sed "s/^\( *targets:\).*/\1 [$target]/" .goreleaser.yaml >hack/out/goreleaser.yaml
exec goreleaser release --snapshot --clean --timeout 2h --config hack/out/goreleaser.yaml
