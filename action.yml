name: scalesim
description: Run a Kubernetes scale test on fake nodes and keep its reports.
branding:
  icon: activity
  color: blue

inputs:
  scenario:
    description: A scenario file, or the name of a bundled scenario. Give either this, or binary, manifests and sample.
    default: ""
  binary:
    description: For an audit, the operator's program. With several Deployments, one DEPLOYMENT=PATH on each line.
    default: ""
  manifests:
    description: For an audit, the operator's manifests or chart, one path on each line.
    default: ""
  sample:
    description: For an audit, a file with an object that the operator acts on, one path on each line.
    default: ""
  set:
    description: Parameters, or in an audit the chart's values, one name=value on each line.
    default: ""
  args:
    description: Further arguments of `scalesim run` or `scalesim audit`, one on each line, such as --repeat=5. No shell reads them.
    default: ""
  out:
    description: The folder for the results.
    default: scalesim-results
  artifact-name:
    description: The name under which the results are uploaded, unique in the workflow run. Empty uploads nothing.
    default: scalesim-results
  version:
    description: >-
      A release such as v1.2.3, "latest", or "source" to build this action's own commit with the Go on PATH.
      By default it follows what the action was called at: that release, the latest for a tag such as v1,
      and the source for a branch or a commit.
    default: ""
  path:
    description: A scalesim binary to use, or a checkout of scalesim to build with the Go on PATH. Overrides version.
    default: ""
  releases-url:
    description: Where releases are, for a fork or a mirror with the same layout.
    default: https://github.com/scalesim/scalesim/releases

outputs:
  binary:
    description: The path of the binary. Later steps also find it on PATH as scalesim.
    value: ${{ steps.install.outputs.binary }}
  exit-code:
    description: 0 passed, 1 an expectation, limit, audit or comparison failed, 2 bad input, 3 the environment failed, 130 interrupted.
    value: ${{ steps.run.outputs.exit-code }}

# Inputs reach the scripts through env alone, so that no value is ever read as shell.
runs:
  using: composite
  steps:
    - id: install
      name: Get scalesim
      shell: bash
      env:
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_RELEASES_URL: ${{ inputs.releases-url }}
        ACTION_REF: ${{ github.action_ref }}
      run: exec bash "$GITHUB_ACTION_PATH/hack/action-install.sh"

    - name: Allow namespaces
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/hack/action-namespaces.sh"

    - id: run
      name: Run the scenario
      shell: bash
      env:
        BINARY: ${{ steps.install.outputs.binary }}
        INPUT_SCENARIO: ${{ inputs.scenario }}
        INPUT_BINARY: ${{ inputs.binary }}
        INPUT_MANIFESTS: ${{ inputs.manifests }}
        INPUT_SAMPLE: ${{ inputs.sample }}
        INPUT_SET: ${{ inputs.set }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_OUT: ${{ inputs.out }}
      run: exec bash "$GITHUB_ACTION_PATH/hack/action-run.sh"

    - name: Upload the results
      if: always() && steps.install.outcome == 'success' && inputs.artifact-name != ''
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ inputs.out || 'scalesim-results' }}
        if-no-files-found: warn
