#!/usr/bin/env bash
# Writes to the file $1 the licences and notices of everything linked into a
# released binary, and fails if a module has none. It compiles nothing.
set -euo pipefail
export LC_ALL=C

out=${1:?usage: hack/notices.sh FILE}
mkdir -p "$(dirname "$out")"
temp=$(mktemp)
trap 'rm -f "$temp"' EXIT
root=$(dirname "${BASH_SOURCE[0]}")/..

# Prints "module version|module's folder|folder" for each linked package and the
# folders above it, since code that a module took from elsewhere keeps its
# licence beside it, as do embedded fonts.
linked_folders() {
  local os arch
  for os in linux darwin; do
    for arch in amd64 arm64; do
      GOOS=$os GOARCH=$arch CGO_ENABLED=0 go -C "$root" list -deps -f \
        '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}|{{.Dir}}|{{$.Dir}}{{range $.EmbedFiles}}|{{$.Dir}}/{{.}}{{end}}{{end}}{{end}}' \
        ./cmd/scalesim || return
    done
  done | awk -F '|' '{
    for (i = 3; i <= NF; i++) {
      dir = $i
      if (i > 3) sub("/[^/]*$", "", dir)
      for (; length(dir) >= length($2); sub("/[^/]*$", "", dir)) print $1 "|" $2 "|" dir
    }
  }' | sort -u
}

section() {
  printf '\n======== %s ========\n\n' "$1"
  cat "$2"
}

folders=$(linked_folders)
shopt -s nullglob nocasematch
{
  echo "scalesim includes the software below, unmodified. The source of each Go module"
  echo "is available with: go mod download MODULE@VERSION"
  echo
  echo "This software is based in part on the work of the FreeType Team, used under the"
  echo "FreeType License. The chart library embeds Noto fonts and the Roboto font"
  echo "(Copyright 2011 The Roboto Project Authors); its font licence is given below."
  goroot=$(go -C "$root" env GOROOT)
  # Some packagers keep Go's licence one folder up.
  [[ -f $goroot/LICENSE ]] || goroot=$goroot/..
  section "Go $(go -C "$root" env GOVERSION): LICENSE" "$goroot/LICENSE"

  while IFS='|' read -r module top dir; do
    licensed=false
    for file in "$dir"/* "$dir"/licenses/*; do
      [[ -f $file ]] || continue
      case ${file#"$dir"/} in
        *.go | *.sh) continue ;;
        licen[cs]e* | *[-_.]licen[cs]e* | unlicense* | copying* | ofl.txt) licensed=true ;;
        notice* | patents* | copyright*) ;;
        *) continue ;;
      esac
      section "$module: ${file#"$top"/}" "$file"
    done
    if [[ $dir == "$top" ]] && ! $licensed; then
      echo "notices.sh: $module has no licence file" >&2
      exit 1
    fi
  done <<<"$folders"
} >"$temp"
install -m 644 "$temp" "$out"
