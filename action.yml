name: liminate-invariant verify
description: Judge a change by the tests, the settings and the contract of its base.

inputs:
  base:
    description: The commit to compare with. Default is the merge base, or the commit before a push.
    default: ""
  editable:
    description: Old tests, or patterns of files, that this change may edit. One on each line.
    default: ""
  working-directory:
    description: The folder of the project.
    default: "."

outputs:
  result:
    description: The path of the result, for `liminate-invariant report`.
    value: ${{ steps.verify.outputs.result }}
  approved-by:
    description: The reviewer whose approval let the change pass. Empty if no approval was used.
    value: ${{ steps.verify.outputs.approved-by }}

# Inputs reach the shell only as variables, so that no text in one is ever run.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.13"
        update-environment: false  # The project's tests keep their own Python.
    - id: install
      shell: bash
      env:
        ACTION_PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # In a container, this Python finds its shared library only through this variable.
        libraries="$(dirname "$(dirname "$ACTION_PYTHON")")/lib"
        export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$libraries"
        "$ACTION_PYTHON" -I -m venv "$RUNNER_TEMP/liminate-invariant"
        programs="$RUNNER_TEMP/liminate-invariant/bin"
        [ -d "$programs" ] || programs="$RUNNER_TEMP/liminate-invariant/Scripts"
        "$programs/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
        echo "programs=$programs" >> "$GITHUB_OUTPUT"
        echo "libraries=$libraries" >> "$GITHUB_OUTPUT"
    # Only this step has the token, and it comes before the project's tests.
    - id: reviews
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ACTION_PROGRAMS: ${{ steps.install.outputs.programs }}
        ACTION_LIBRARIES: ${{ steps.install.outputs.libraries }}
        ACTION_TOKEN: ${{ github.token }}
      run: |
        export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$ACTION_LIBRARIES"
        "$ACTION_PROGRAMS/python" -I -m liminate_invariant._cli.github_action reviews
    - id: verify
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ACTION_PROGRAMS: ${{ steps.install.outputs.programs }}
        ACTION_LIBRARIES: ${{ steps.install.outputs.libraries }}
        ACTION_BASE: ${{ inputs.base }}
        ACTION_EDITABLE: ${{ inputs.editable }}
        ACTION_APPROVAL: ${{ steps.reviews.outputs.approval }}
        ACTION_REFUSAL: ${{ steps.reviews.outputs.refusal }}
      run: |
        result="$(mktemp -d "$RUNNER_TEMP/verify.XXXXXX")/result.json"
        echo "result=$result" >> "$GITHUB_OUTPUT"
        arguments=(verify "$result")
        [ -z "$ACTION_BASE" ] || arguments+=("--base=$ACTION_BASE")
        while read -r test; do
          [ -z "$test" ] || arguments+=("--editable=$test")
        done <<< "${ACTION_EDITABLE//$'\r'/}"
        # The project's tests would inherit the variable, so it is set only where it is needed.
        if ! "$ACTION_PROGRAMS/python" -I -c "" 2> /dev/null; then
          export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$ACTION_LIBRARIES"
        fi
        "$ACTION_PROGRAMS/python" -I -m liminate_invariant._cli.github_action "${arguments[@]}"
