#!/bin/sh
# Builds the JobSet operator and audits it, as it ships.
#
#   audit.sh [flags of scalesim audit]
#
# It uses $SCALESIM if that is set, and otherwise builds scalesim from this checkout.
set -eu
here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
export GOWORK=off

if [ -z "${SCALESIM:-}" ]; then
	echo "Building scalesim" >&2
	SCALESIM=$(go -C "$here/../.." tool -n github.com/scalesim/scalesim/cmd/scalesim)
fi
echo "Building the JobSet operator" >&2
operator=$(go -C "$here" tool -n sigs.k8s.io/jobset)
source=$(go -C "$here" list -m -f '{{.Dir}}' sigs.k8s.io/jobset)

exec "$SCALESIM" audit --binary "$operator" -f "$source/config/default" --sample "$here/sample.yaml" "$@"
