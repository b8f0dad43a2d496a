#!/usr/bin/env bash
# The action's first step: gets scalesim and prints its path. The INPUT_
# variables are the inputs in action.yml. Written for macOS's bash 3.2 too.
set -euo pipefail

fail() {
  local message="$*"
  # One line, so that no part of an input can start a workflow command.
  printf 'scalesim action: %s\n' "${message//[[:cntrl:]]/ }" >&2
  exit 1
}

build() {
  [[ -d $1/cmd/scalesim ]] || fail "$1 is not a checkout of scalesim: it has no cmd/scalesim"
  command -v go >/dev/null || fail "building from source needs Go: add actions/setup-go before this step"
  (cd -- "$1" && go build -o "$bin/scalesim" ./cmd/scalesim) >&2
}

platform() {
  local os arch
  case $(uname -s) in
    Linux) os=linux ;;
    Darwin) os=darwin ;;
    *) fail "there is no release for $(uname -s): use a Linux or macOS runner" ;;
  esac
  case $(uname -m) in
    x86_64 | amd64) arch=amd64 ;;
    aarch64 | arm64) arch=arm64 ;;
    *) fail "there is no release for $(uname -m): set version to source" ;;
  esac
  echo "${os}_$arch"
}

sha256() {
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -d ' ' -f 1
}

download() {
  local url=${INPUT_RELEASES_URL:?is not set} archive file want got
  archive=scalesim_$(platform).tar.gz
  url=${url%/}/$1
  for file in checksums.txt "$archive"; do
    curl --fail --silent --show-error --location --globoff --retry 3 --proto-redir =https \
      --output "$work/$file" --url "$url/$file" || fail "cannot download $url/$file"
  done
  want=$(awk -v name="$archive" '$2 == name { print $1 }' "$work/checksums.txt")
  [[ -n $want ]] || fail "$url/checksums.txt does not list $archive"
  got=$(sha256 <"$work/$archive")
  [[ $got == "$want" ]] || fail "$archive has the SHA-256 checksum $got, but the release lists $want"
  tar -xzf "$work/$archive" -C "$bin" scalesim
  rm "$work/$archive"
}

release='^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$'
version=${INPUT_VERSION:-}
if [[ -z $version ]]; then
  # A branch or a commit has no release of its own, and there may be none at all.
  version=source
  if [[ ${ACTION_REF:-} =~ $release ]]; then version=$ACTION_REF; fi
  if [[ ${ACTION_REF:-} =~ ^v[0-9]+(\.[0-9]+)?$ ]]; then version=latest; fi
fi

work=$(mktemp -d "${RUNNER_TEMP:-${TMPDIR:-/tmp}}/scalesim.XXXXXX")
bin=$work/bin
mkdir "$bin"

if [[ -d ${INPUT_PATH:-} ]]; then
  build "$INPUT_PATH"
elif [[ -f ${INPUT_PATH:-} ]]; then
  # A copy, because a binary that came as an artifact has lost its mode.
  install -m 755 -- "$INPUT_PATH" "$bin/scalesim"
elif [[ -n ${INPUT_PATH:-} ]]; then
  fail "path $INPUT_PATH is neither a binary nor a folder"
elif [[ $version == source ]]; then
  build "$(dirname "${BASH_SOURCE[0]}")/.."
elif [[ $version == latest ]]; then
  download latest/download
elif [[ $version =~ $release ]]; then
  download "download/v${version#v}"
else
  fail "version $version is not latest, source or a release such as v1.2.3"
fi

"$bin/scalesim" version >&2 || fail "the binary does not run on this machine"
echo "binary=$bin/scalesim" >>"${GITHUB_OUTPUT:-/dev/null}"
echo "$bin" >>"${GITHUB_PATH:-/dev/null}"
echo "$bin/scalesim"
