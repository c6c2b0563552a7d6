name: delegatebench gate
description: Fail the job if a LiteRT model got worse than it was on the base commit.
branding:
  icon: cpu
  color: blue
inputs:
  target:
    description: A model, or a gate file.
    required: true
  config:
    description: A config file or a backend's name. The default is xnnpack, or what the gate file says.
  baseline:
    description: >-
      A saved result, a model, a directory or git:REF. "auto" is the commit that the pull request was merged onto,
      or the one before the push. "none" leaves it to the gate file.
    default: auto
  args:
    description: More flags for `delegatebench gate`, quoted as in a shell.
  extras:
    description: The extras to install with it, such as ethos-u, between commas or spaces.
  python-version:
    description: The Python that runs it. The job's own is left alone.
    default: "3.12"
outputs:
  result:
    description: The path of the JSON result.
    value: ${{ steps.gate.outputs.result }}
  report:
    description: The path of the HTML report.
    value: ${{ steps.gate.outputs.report }}
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.extras }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action-install"
    - id: gate
      shell: bash
      # Inputs reach the script as variables, so that the shell never reads them as code.
      env:
        TARGET: ${{ inputs.target }}
        CONFIG: ${{ inputs.config }}
        BASELINE: ${{ inputs.baseline }}
        ARGS: ${{ inputs.args }}
        BASE_COMMIT: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
        PULL_REQUEST_HEAD: ${{ github.event.pull_request.head.sha }}
      run: |
        source "$RUNNER_TEMP/delegatebench/environment"
        bash "$GITHUB_ACTION_PATH/scripts/action-gate"
