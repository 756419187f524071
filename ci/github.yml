# Written by `portkit ci` from [tool.portkit] in pyproject.toml: change that, and run it again. Digest: b153e2acfcd2
name: portkit

on:
  push:
    branches: ["main"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  no-gpu:
    runs-on: ubuntu-latest
    container: "python:3.11-bookworm"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install portkit
        run: |
          rm -rf portkit-results && mkdir portkit-results
          python3 -m venv --clear .portkit-venv
          .portkit-venv/bin/pip install --quiet . 'click>=8.1' 'filelock>=3.12' 'jinja2>=3.1' 'ml-dtypes>=0.5' 'numpy>=1.26' 'pyproject-hooks>=1.1' 'rich>=13' 'setuptools>=70.1' 'tree-sitter>=0.23' 'tree-sitter-cuda>=0.21' 'wheel>=0.43'
      - name: Install the toolchains
        run: |
          .portkit-venv/bin/portkit setup cuda triton hip sycl ascend
      - name: Check every target
        run: |
          .portkit-venv/bin/portkit check --require compiled --jobs 0 --quick --json > portkit-results/no-gpu.json
      - name: Record how the job ended
        if: always()
        run: |
          mkdir -p portkit-results
          echo ${{ job.status }} > portkit-results/no-gpu.status
      - uses: actions/upload-artifact@v5
        if: always()
        with:
          name: portkit-results-no-gpu
          path: portkit-results
          overwrite: true

  wheel:
    runs-on: ubuntu-latest
    container: "python:3.11-bookworm"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install portkit
        run: |
          rm -rf portkit-results && mkdir portkit-results
          python3 -m venv --clear .portkit-venv
          .portkit-venv/bin/pip install --quiet . 'click>=8.1' 'filelock>=3.12' 'jinja2>=3.1' 'ml-dtypes>=0.5' 'numpy>=1.26' 'pyproject-hooks>=1.1' 'rich>=13' 'setuptools>=70.1' 'tree-sitter>=0.23' 'tree-sitter-cuda>=0.21' 'wheel>=0.43'
      - name: Install the toolchains
        run: |
          .portkit-venv/bin/portkit setup cuda hip sycl
      - name: Build the wheel
        run: |
          rm -rf portkit-dist
          .portkit-venv/bin/portkit build examples/gated -o portkit-dist
      - uses: actions/upload-artifact@v5
        with:
          name: portkit-dist
          path: portkit-dist
          overwrite: true
      - name: Record how the job ended
        if: always()
        run: |
          mkdir -p portkit-results
          echo ${{ job.status }} > portkit-results/wheel.status
      - uses: actions/upload-artifact@v5
        if: always()
        with:
          name: portkit-results-wheel
          path: portkit-results
          overwrite: true

  installed:
    needs: wheel
    runs-on: ubuntu-latest
    container: "python:3.11-bookworm"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: portkit-dist
          path: portkit-dist
      - name: Install portkit
        run: |
          rm -rf portkit-results && mkdir portkit-results
          python3 -m venv --clear .portkit-venv
          .portkit-venv/bin/pip install --quiet . 'click>=8.1' 'filelock>=3.12' 'jinja2>=3.1' 'ml-dtypes>=0.5' 'numpy>=1.26' 'pyproject-hooks>=1.1' 'rich>=13' 'setuptools>=70.1' 'tree-sitter>=0.23' 'tree-sitter-cuda>=0.21' 'wheel>=0.43'
      - name: Install the toolchains
        run: |
          .portkit-venv/bin/portkit setup triton sycl
      - name: Install the wheel
        run: |
          .portkit-venv/bin/pip install --quiet . portkit-dist/*.whl
      - name: Check the installed wheel
        run: |
          .portkit-venv/bin/portkit check --require compiled --quick --wheel portkit-dist/*.whl --json > portkit-results/installed.wheel.json
      - name: Record how the job ended
        if: always()
        run: |
          mkdir -p portkit-results
          echo ${{ job.status }} > portkit-results/installed.status
      - uses: actions/upload-artifact@v5
        if: always()
        with:
          name: portkit-results-installed
          path: portkit-results
          overwrite: true

  device-hopper:
    needs: wheel
    # Skipped for a fork's pull request. That does not protect your machines, since a pull request can edit this file:
    # in the repository's settings, require approval for the workflows of all outside contributors.
    if: ${{ !cancelled() && !(github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository) }}
    runs-on: >-
      ${{ fromJSON(vars.PORTKIT_RUNNER_HOPPER || '["self-hosted", "hopper"]') }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        # With no wheel, the specs are still checked.
        continue-on-error: true
        with:
          name: portkit-dist
          path: portkit-dist
      # One step, since each has a shell of its own, and would lose what the runner's `before` lines set.
      - name: Check on the device
        run: |
          rm -rf portkit-results && mkdir portkit-results
          python3 -m venv --clear .portkit-venv
          python3 -c 'import sys; [print(f"import site; site.addsitedir({p!a})") for p in sys.path if p.endswith("-packages")]' > "$(echo .portkit-venv/lib/python3*/site-packages)/runner.pth"
          .portkit-venv/bin/pip install --quiet --ignore-installed --no-deps .
          .portkit-venv/bin/pip install --quiet . 'click>=8.1' 'filelock>=3.12' 'jinja2>=3.1' 'ml-dtypes>=0.5' 'numpy>=1.26' 'pyproject-hooks>=1.1' 'rich>=13' 'setuptools>=70.1' 'tree-sitter>=0.23' 'tree-sitter-cuda>=0.21' 'wheel>=0.43'
          .portkit-venv/bin/portkit setup cuda triton
          .portkit-venv/bin/portkit doctor cuda triton --require device
          .portkit-venv/bin/portkit check --profile hopper --target cuda --target triton --require device --quick --json > portkit-results/device-hopper.json
          .portkit-venv/bin/pip install --quiet --ignore-installed --no-deps portkit-dist/*.whl
          .portkit-venv/bin/pip install --quiet . portkit-dist/*.whl
          .portkit-venv/bin/portkit check --profile hopper --target cuda --target triton --require device --quick --wheel portkit-dist/*.whl --json > portkit-results/device-hopper.wheel.json
      - name: Record how the job ended
        if: always()
        run: |
          mkdir -p portkit-results
          echo ${{ job.status }} > portkit-results/device-hopper.status
      - uses: actions/upload-artifact@v5
        if: always()
        with:
          name: portkit-results-device-hopper
          path: portkit-results
          overwrite: true

  device-blackwell:
    # Skipped for a fork's pull request. That does not protect your machines, since a pull request can edit this file:
    # in the repository's settings, require approval for the workflows of all outside contributors.
    if: ${{ !cancelled() && !(github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository) }}
    runs-on: >-
      ${{ fromJSON(vars.PORTKIT_RUNNER_BLACKWELL || '["self-hosted", "blackwell"]') }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # One step, since each has a shell of its own, and would lose what the runner's `before` lines set.
      - name: Check on the device
        run: |
          rm -rf portkit-results && mkdir portkit-results
          python3 -m venv --clear .portkit-venv
          python3 -c 'import sys; [print(f"import site; site.addsitedir({p!a})") for p in sys.path if p.endswith("-packages")]' > "$(echo .portkit-venv/lib/python3*/site-packages)/runner.pth"
          .portkit-venv/bin/pip install --quiet --ignore-installed --no-deps .
          .portkit-venv/bin/pip install --quiet . 'click>=8.1' 'filelock>=3.12' 'jinja2>=3.1' 'ml-dtypes>=0.5' 'numpy>=1.26' 'pyproject-hooks>=1.1' 'rich>=13' 'setuptools>=70.1' 'tree-sitter>=0.23' 'tree-sitter-cuda>=0.21' 'wheel>=0.43'
          .portkit-venv/bin/portkit setup cuda triton
          .portkit-venv/bin/portkit doctor cuda triton --require device
          .portkit-venv/bin/portkit check --profile blackwell --target cuda --target triton --require device --quick --json > portkit-results/device-blackwell.json
      - name: Record how the job ended
        if: always()
        run: |
          mkdir -p portkit-results
          echo ${{ job.status }} > portkit-results/device-blackwell.status
      - uses: actions/upload-artifact@v5
        if: always()
        with:
          name: portkit-results-device-blackwell
          path: portkit-results
          overwrite: true

  device-cdna3:
    needs: wheel
    # Skipped for a fork's pull request. That does not protect your machines, since a pull request can edit this file:
    # in the repository's settings, require approval for the workflows of all outside contributors.
    if: ${{ !cancelled() && !(github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository) }}
    runs-on: >-
      ${{ fromJSON(vars.PORTKIT_RUNNER_CDNA3 || '["self-hosted", "cdna3"]') }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        # With no wheel, the specs are still checked.
        continue-on-error: true
        with:
          name: portkit-dist
          path: portkit-dist
      # One step, since each has a shell of its own, and would lose what the runner's `before` lines set.
      - name: Check on the device
        run: |
          rm -rf portkit-results && mkdir portkit-results
          python3 -m venv --clear .portkit-venv
          python3 -c 'import sys; [print(f"import site; site.addsitedir({p!a})") for p in sys.path if p.endswith("-packages")]' > "$(echo .portkit-venv/lib/python3*/site-packages)/runner.pth"
          .portkit-venv/bin/pip install --quiet --ignore-installed --no-deps .
          .portkit-venv/bin/pip install --quiet . 'click>=8.1' 'filelock>=3.12' 'jinja2>=3.1' 'ml-dtypes>=0.5' 'numpy>=1.26' 'pyproject-hooks>=1.1' 'rich>=13' 'setuptools>=70.1' 'tree-sitter>=0.23' 'tree-sitter-cuda>=0.21' 'wheel>=0.43'
          .portkit-venv/bin/portkit setup hip
          .portkit-venv/bin/portkit doctor hip --require device
          .portkit-venv/bin/portkit check --profile cdna3 --target hip --require device --quick --json > portkit-results/device-cdna3.json
          .portkit-venv/bin/pip install --quiet --ignore-installed --no-deps portkit-dist/*.whl
          .portkit-venv/bin/pip install --quiet . portkit-dist/*.whl
          .portkit-venv/bin/portkit check --profile cdna3 --target hip --require device --quick --wheel portkit-dist/*.whl --json > portkit-results/device-cdna3.wheel.json
      - name: Record how the job ended
        if: always()
        run: |
          mkdir -p portkit-results
          echo ${{ job.status }} > portkit-results/device-cdna3.status
      - uses: actions/upload-artifact@v5
        if: always()
        with:
          name: portkit-results-device-cdna3
          path: portkit-results
          overwrite: true

  device-xe-hpc:
    needs: wheel
    # Skipped for a fork's pull request. That does not protect your machines, since a pull request can edit this file:
    # in the repository's settings, require approval for the workflows of all outside contributors.
    if: ${{ !cancelled() && !(github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository) }}
    runs-on: >-
      ${{ fromJSON(vars.PORTKIT_RUNNER_XE_HPC || '["self-hosted", "xe-hpc"]') }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        # With no wheel, the specs are still checked.
        continue-on-error: true
        with:
          name: portkit-dist
          path: portkit-dist
      # One step, since each has a shell of its own, and would lose what the runner's `before` lines set.
      - name: Check on the device
        run: |
          rm -rf portkit-results && mkdir portkit-results
          python3 -m venv --clear .portkit-venv
          python3 -c 'import sys; [print(f"import site; site.addsitedir({p!a})") for p in sys.path if p.endswith("-packages")]' > "$(echo .portkit-venv/lib/python3*/site-packages)/runner.pth"
          .portkit-venv/bin/pip install --quiet --ignore-installed --no-deps .
          .portkit-venv/bin/pip install --quiet . 'click>=8.1' 'filelock>=3.12' 'jinja2>=3.1' 'ml-dtypes>=0.5' 'numpy>=1.26' 'pyproject-hooks>=1.1' 'rich>=13' 'setuptools>=70.1' 'tree-sitter>=0.23' 'tree-sitter-cuda>=0.21' 'wheel>=0.43'
          .portkit-venv/bin/portkit setup sycl
          .portkit-venv/bin/portkit doctor sycl --require device
          .portkit-venv/bin/portkit check --profile xe-hpc --target sycl --require device --quick --json > portkit-results/device-xe-hpc.json
          .portkit-venv/bin/pip install --quiet --ignore-installed --no-deps portkit-dist/*.whl
          .portkit-venv/bin/pip install --quiet . portkit-dist/*.whl
          .portkit-venv/bin/portkit check --profile xe-hpc --target sycl --require device --quick --wheel portkit-dist/*.whl --json > portkit-results/device-xe-hpc.wheel.json
      - name: Record how the job ended
        if: always()
        run: |
          mkdir -p portkit-results
          echo ${{ job.status }} > portkit-results/device-xe-hpc.status
      - uses: actions/upload-artifact@v5
        if: always()
        with:
          name: portkit-results-device-xe-hpc
          path: portkit-results
          overwrite: true

  summary:
    needs: ["no-gpu", "wheel", "installed", "device-hopper", "device-blackwell", "device-cdna3", "device-xe-hpc"]
    if: always()
    runs-on: ubuntu-latest
    container: "python:3.11-bookworm"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install portkit
        run: |
          python3 -m venv --clear .portkit-venv
          .portkit-venv/bin/pip install --quiet .
      - uses: actions/download-artifact@v5
        with:
          pattern: portkit-results-*
          path: portkit-results
          merge-multiple: true
      - name: Merge the results
        # A fork's pull request has no results from devices.
        continue-on-error: ${{ github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository }}
        run: |
          .portkit-venv/bin/portkit ci summary portkit-results | tee -a "$GITHUB_STEP_SUMMARY"
