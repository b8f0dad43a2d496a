#!/bin/sh
# Builds Karpenter with its KWOK provider and runs the scenario against it. It needs Go 1.26.6 or later.
#
#   run.sh [flags of scalesim run]
#   run.sh --set policy=WhenEmpty       nodes that hold a pod stay, so the run fails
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
echo "Building Karpenter" >&2
karpenter=$(go -C "$here" tool -n sigs.k8s.io/karpenter/kwok)
source=$(go -C "$here" list -m -f '{{.Dir}}' sigs.k8s.io/karpenter)

exec "$SCALESIM" run "$here/scenario.yaml" --set "karpenter=$karpenter" --set "source=$source" "$@"
