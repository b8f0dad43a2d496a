#!/bin/sh
# Builds the JobSet operator and runs a scenario against it.
#
#   run.sh [flags of scalesim run]
#   run.sh --set jobsets=2              a small run
#   SCENARIO=lifecycle.yaml run.sh      suspend, resume and failure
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
echo "Building the JobSet operator" >&2
operator=$(go -C "$here" tool -n sigs.k8s.io/jobset)
source=$(go -C "$here" list -m -f '{{.Dir}}' sigs.k8s.io/jobset)

exec "$SCALESIM" run "$here/${SCENARIO:-scenario.yaml}" --set "operator=$operator" --set "source=$source" "$@"
