#!/usr/bin/env bash
# Lets a process's binary have namespaces, which Ubuntu 24.04 refuses to ordinary users.
# Failing is no error: scalesim then does without, and says what is missing.
set -euo pipefail

# The setting outlives the job, so it is changed only on a machine that does not.
setting=kernel.apparmor_restrict_unprivileged_userns
if [[ ${RUNNER_ENVIRONMENT:-} == github-hosted && $(sysctl -n "$setting" 2>/dev/null) == 1 ]]; then
  sudo -n sysctl -w "$setting=0" || echo "scalesim action: cannot allow namespaces" >&2
fi
