#!/bin/sh
# Builds Kueue and runs a scenario against it. The first build takes five to ten minutes of CPU.
#
#   run.sh [flags of scalesim run]
#   run.sh --set reclaim=Never          no queue takes back what it has lent
#
# It uses $SCALESIM if that is set, and otherwise builds scalesim from this checkout.
set -eu
here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
export GOWORK=off

# `go tool -n` builds into Go's cache and prints the path, so a second run links nothing.
if [ -z "${SCALESIM:-}" ]; then
	echo "Building scalesim" >&2
	SCALESIM=$(go -C "$here/../.." tool -n github.com/scalesim/scalesim/cmd/scalesim)
fi
echo "Building Kueue" >&2
kueue=$(go -C "$here" tool -n sigs.k8s.io/kueue/cmd/kueue)
source=$(go -C "$here" list -m -f '{{.Dir}}' sigs.k8s.io/kueue)

exec "$SCALESIM" run "$here/scenario.yaml" --set "kueue=$kueue" --set "source=$source" "$@"
