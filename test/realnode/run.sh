#!/usr/bin/env bash
# Runs this folder's test. Kubernetes' programs and etcd must be on PATH, as .ci/run has them.
# The argument is a folder in which the container runtime is unpacked once. Nothing is installed.
set -euo pipefail
runtime=$(realpath -m "${1:?name a folder for the container runtime}")
cd "$(dirname "${BASH_SOURCE[0]}")"

as_root=(env)
if ((EUID != 0)); then
  as_root=(sudo env)
  if ! sudo true; then
    echo "FAILED: the test under a real kubelet needs root or sudo, to give its namespaces a range of user ids" >&2
    exit 1
  fi
fi

if [[ ! -e $runtime/complete ]]; then
  mkdir -p "$runtime"
  "${as_root[@]}" apt-get -qq update
  (
    cd "$runtime"
    apt-get -qq download containerd runc containernetworking-plugins busybox-static
    for package in ./*.deb; do dpkg --extract "$package" . && rm "$package"; done
    touch complete
  )
fi

for tool in github.com/scalesim/scalesim/cmd/scalesim sigs.k8s.io/kwok/cmd/kwok; do
  built=$(go tool -n "$tool")
  PATH=${built%/*}:$PATH
done
PATH=$runtime/usr/bin:$runtime/usr/sbin:$runtime/bin:$runtime/usr/lib/cni:$PATH
go test -vet=off -count=1 -v -tags realnode -exec "${as_root[*]} 'PATH=$PATH'" .
