#!/bin/sh
# Builds scalesim's test operator and runs the scenario against it.
#
#   run.sh [flags of scalesim run]
#   run.sh --set nodes=100              a small run
#
# It uses $SCALESIM if that is set, and otherwise builds scalesim from this checkout.
set -eu
here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)

# `go tool -n` builds into Go's cache and prints the path, so a second run links nothing.
if [ -z "${SCALESIM:-}" ]; then
	echo "Building scalesim" >&2
	SCALESIM=$(go -C "$here/../.." tool -n github.com/scalesim/scalesim/cmd/scalesim)
fi
operator=$(go -C "$here/../.." tool -n github.com/scalesim/scalesim/internal/testing/testoperator)

exec "$SCALESIM" run "$here/scenario.yaml" --set "operator=$operator" "$@"
