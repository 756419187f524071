# Written by `portkit ci` from [tool.portkit] in pyproject.toml: change that, and run it again. Digest: 6a8881e6664f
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
          .portkit-venv/bin/pip install --quiet .
      - name: Install the toolchains
        run: |
          .portkit-venv/bin/portkit setup cuda triton
      - name: Check every target
        run: |
          .portkit-venv/bin/portkit check --require compiled --jobs 0 --json > portkit-results/no-gpu.json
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
          .portkit-venv/bin/pip install --quiet .
      - name: Install the toolchains
        run: |
          .portkit-venv/bin/portkit setup cuda
      - name: Build the wheel
        run: |
          rm -rf portkit-dist
          .portkit-venv/bin/portkit build . -o portkit-dist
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
      - name: Install portkit
        run: |
          rm -rf portkit-results && mkdir portkit-results
          python3 -m venv --clear .portkit-venv
          .portkit-venv/bin/pip install --quiet .
      - name: Install the toolchains
        run: |
          .portkit-venv/bin/portkit setup triton
      - uses: actions/download-artifact@v5
        with:
          name: portkit-dist
          path: portkit-dist
      - name: Install the wheel
        run: |
          .portkit-venv/bin/pip install --quiet . portkit-dist/*.whl
      - name: Check the installed wheel
        run: |
          .portkit-venv/bin/portkit check --require compiled --wheel portkit-dist/*.whl --json > portkit-results/installed.wheel.json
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
    # A fork's code is kept off your own machines.
    if: ${{ !cancelled() && !(github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository) }}
    runs-on: >-
      ${{ fromJSON(vars.PORTKIT_RUNNER_HOPPER || '["self-hosted", "hopper"]') }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install portkit
        run: |
          rm -rf portkit-results && mkdir portkit-results
          python3 -m venv --clear --system-site-packages .portkit-venv
          .portkit-venv/bin/pip install --quiet .
      - name: Install the toolchains
        run: |
          .portkit-venv/bin/portkit setup cuda triton
      - name: Check on the device
        run: |
          .portkit-venv/bin/portkit check --profile hopper --target cuda --target triton --require device --json > portkit-results/device-hopper.json
      - uses: actions/download-artifact@v5
        with:
          name: portkit-dist
          path: portkit-dist
      - name: Install the wheel
        run: |
          .portkit-venv/bin/pip install --quiet . portkit-dist/*.whl
      - name: Check the installed wheel
        run: |
          .portkit-venv/bin/portkit check --profile hopper --target cuda --target triton --require device --wheel portkit-dist/*.whl --json > portkit-results/device-hopper.wheel.json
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

  summary:
    needs: ["no-gpu", "wheel", "installed", "device-hopper"]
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
