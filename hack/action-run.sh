#!/usr/bin/env bash
# The action's main step: runs the scenario or the audit with $BINARY and exits as it did.
# The INPUT_ variables are the inputs in action.yml.
set -euo pipefail

audit=${INPUT_BINARY:-}${INPUT_MANIFESTS:-}${INPUT_SAMPLE:-}
if [[ -n ${INPUT_SCENARIO:-} && -z $audit ]]; then
  args=(run)
elif [[ -z ${INPUT_SCENARIO:-} && -n $audit ]]; then
  args=(audit)
else
  echo "scalesim action: the scenario input is required, or for an audit binary, manifests and sample in its place" >&2
  exit 2
fi
args+=("--out=${INPUT_OUT:-scalesim-results}")

# Adds each line of $2 that is not blank as one argument, prefixed with $1.
add_lines() {
  local line
  while read -r line; do
    if [[ -n $line ]]; then args+=("$1$line"); fi
  done <<<"${2//$'\r'/}"
}
add_lines --binary= "${INPUT_BINARY:-}"
add_lines --filename= "${INPUT_MANIFESTS:-}"
add_lines --sample= "${INPUT_SAMPLE:-}"
add_lines --set= "${INPUT_SET:-}"
add_lines "" "${INPUT_ARGS:-}"
if [[ -z $audit ]]; then args+=(-- "$INPUT_SCENARIO"); fi

# The output quotes scenarios and processes under test, which must not be able
# to issue workflow commands.
token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$token"

# Cancelling a job signals this shell alone. Passing the signal on lets scalesim
# write a partial result and clean up.
trap 'signalled=true; kill -TERM "${!:-}" 2>/dev/null || true' INT TERM
"${BINARY:?is not set}" "${args[@]}" 2>&1 &
signalled=true
while $signalled; do
  signalled=false
  code=0
  wait "$!" || code=$?
done

printf '\n::%s::\n' "$token"
echo "exit-code=$code" >>"${GITHUB_OUTPUT:-/dev/null}"
exit "$code"
