# Written by `portkit ci` from [tool.portkit] in pyproject.toml: change that, and run it again. Digest: 06b5712dfe06
portkit-no-gpu:
  image: "python:3.11-bookworm"
  needs: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_PIPELINE_SOURCE == "web"
      when: on_success
    - if: $CI_COMMIT_BRANCH == "main"
      when: on_success
  script:
    # Install portkit
    - "rm -rf portkit-results && mkdir portkit-results"
    - "python3 -m venv --clear .portkit-venv"
    - ".portkit-venv/bin/pip install --quiet ."
    # Install the toolchains
    - ".portkit-venv/bin/portkit setup cuda triton"
    # Check every target
    - ".portkit-venv/bin/portkit check --require compiled --jobs 0 --json > portkit-results/no-gpu.json"
  after_script:
    - mkdir -p portkit-results
    - echo "$CI_JOB_STATUS" > portkit-results/no-gpu.status
  artifacts:
    when: always
    paths: [portkit-results]

portkit-wheel:
  image: "python:3.11-bookworm"
  needs: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_PIPELINE_SOURCE == "web"
      when: on_success
    - if: $CI_COMMIT_BRANCH == "main"
      when: on_success
  script:
    # Install portkit
    - "rm -rf portkit-results && mkdir portkit-results"
    - "python3 -m venv --clear .portkit-venv"
    - ".portkit-venv/bin/pip install --quiet ."
    # Install the toolchains
    - ".portkit-venv/bin/portkit setup cuda"
    # Build the wheel
    - "rm -rf portkit-dist"
    - ".portkit-venv/bin/portkit build . -o portkit-dist"
  after_script:
    - mkdir -p portkit-results
    - echo "$CI_JOB_STATUS" > portkit-results/wheel.status
  artifacts:
    when: always
    paths: [portkit-results, portkit-dist]

portkit-installed:
  image: "python:3.11-bookworm"
  needs: [portkit-wheel]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_PIPELINE_SOURCE == "web"
      when: on_success
    - if: $CI_COMMIT_BRANCH == "main"
      when: on_success
  script:
    # Install portkit
    - "rm -rf portkit-results && mkdir portkit-results"
    - "python3 -m venv --clear .portkit-venv"
    - ".portkit-venv/bin/pip install --quiet ."
    # Install the toolchains
    - ".portkit-venv/bin/portkit setup triton"
    # Install the wheel
    - ".portkit-venv/bin/pip install --quiet . portkit-dist/*.whl"
    # Check the installed wheel
    - ".portkit-venv/bin/portkit check --require compiled --wheel portkit-dist/*.whl --json > portkit-results/installed.wheel.json"
  after_script:
    - mkdir -p portkit-results
    - echo "$CI_JOB_STATUS" > portkit-results/installed.status
  artifacts:
    when: always
    paths: [portkit-results]

portkit-device-hopper:
  tags: ["hopper"]
  needs: [portkit-wheel]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_PIPELINE_SOURCE == "web"
      when: always
    - if: $CI_COMMIT_BRANCH == "main"
      when: always
  script:
    # Install portkit
    - "rm -rf portkit-results && mkdir portkit-results"
    - "python3 -m venv --clear --system-site-packages .portkit-venv"
    - ".portkit-venv/bin/pip install --quiet ."
    # Install the toolchains
    - ".portkit-venv/bin/portkit setup cuda triton"
    # Check on the device
    - ".portkit-venv/bin/portkit check --profile hopper --target cuda --target triton --require device --json > portkit-results/device-hopper.json"
    # Install the wheel
    - ".portkit-venv/bin/pip install --quiet . portkit-dist/*.whl"
    # Check the installed wheel
    - ".portkit-venv/bin/portkit check --profile hopper --target cuda --target triton --require device --wheel portkit-dist/*.whl --json > portkit-results/device-hopper.wheel.json"
  after_script:
    - mkdir -p portkit-results
    - echo "$CI_JOB_STATUS" > portkit-results/device-hopper.status
  artifacts:
    when: always
    paths: [portkit-results]

portkit-summary:
  image: "python:3.11-bookworm"
  needs:
    - portkit-no-gpu
    - portkit-wheel
    - portkit-installed
    - portkit-device-hopper
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_PIPELINE_SOURCE == "web"
      when: always
    - if: $CI_COMMIT_BRANCH == "main"
      when: always
  script:
    # Install portkit
    - "python3 -m venv --clear .portkit-venv"
    - ".portkit-venv/bin/pip install --quiet ."
    - .portkit-venv/bin/portkit ci summary portkit-results --output portkit-summary.md
  artifacts:
    when: always
    expose_as: portkit results
    paths: [portkit-summary.md]
