# Written by `portkit ci` from [tool.portkit] in pyproject.toml: change that, and run it again. Digest: 0843889908f8
portkit-no-gpu:
  image: "python:3.11-bookworm"
  needs: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_PIPELINE_SOURCE == "web"
      when: on_success
    - if: "$CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH =~ /^main$/"
      when: on_success
  script:
    # Install portkit
    - "rm -rf portkit-results && mkdir portkit-results"
    - "python3 -m venv --clear .portkit-venv"
    - ".portkit-venv/bin/pip install --quiet . 'click>=8.1' 'filelock>=3.12' 'jinja2>=3.1' 'ml-dtypes>=0.5' 'numpy>=1.26' 'pyproject-hooks>=1.1' 'rich>=13' 'setuptools>=70.1' 'tree-sitter>=0.23' 'tree-sitter-cuda>=0.21' 'wheel>=0.43'"
    # Install the toolchains
    - ".portkit-venv/bin/portkit setup cuda triton hip sycl ascend"
    # Check every target
    - ".portkit-venv/bin/portkit check --require compiled --jobs 0 --quick --json > portkit-results/no-gpu.json"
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
    - if: "$CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH =~ /^main$/"
      when: on_success
  script:
    # Install portkit
    - "rm -rf portkit-results && mkdir portkit-results"
    - "python3 -m venv --clear .portkit-venv"
    - ".portkit-venv/bin/pip install --quiet . 'click>=8.1' 'filelock>=3.12' 'jinja2>=3.1' 'ml-dtypes>=0.5' 'numpy>=1.26' 'pyproject-hooks>=1.1' 'rich>=13' 'setuptools>=70.1' 'tree-sitter>=0.23' 'tree-sitter-cuda>=0.21' 'wheel>=0.43'"
    # Install the toolchains
    - ".portkit-venv/bin/portkit setup cuda hip sycl"
    # Build the wheel
    - "rm -rf portkit-dist"
    - ".portkit-venv/bin/portkit build examples/gated -o portkit-dist"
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
    - if: "$CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH =~ /^main$/"
      when: on_success
  script:
    # Install portkit
    - "rm -rf portkit-results && mkdir portkit-results"
    - "python3 -m venv --clear .portkit-venv"
    - ".portkit-venv/bin/pip install --quiet . 'click>=8.1' 'filelock>=3.12' 'jinja2>=3.1' 'ml-dtypes>=0.5' 'numpy>=1.26' 'pyproject-hooks>=1.1' 'rich>=13' 'setuptools>=70.1' 'tree-sitter>=0.23' 'tree-sitter-cuda>=0.21' 'wheel>=0.43'"
    # Install the toolchains
    - ".portkit-venv/bin/portkit setup triton sycl"
    # Install the wheel
    - ".portkit-venv/bin/pip install --quiet . portkit-dist/*.whl"
    # Check the installed wheel
    - ".portkit-venv/bin/portkit check --require compiled --quick --wheel portkit-dist/*.whl --json > portkit-results/installed.wheel.json"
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
    - if: "$CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH =~ /^main$/"
      when: always
  script:
    # Install portkit
    - "rm -rf portkit-results && mkdir portkit-results"
    - "python3 -m venv --clear .portkit-venv"
    - "python3 -c 'import sys; [print(f\"import site; site.addsitedir({p!a})\") for p in sys.path if p.endswith(\"-packages\")]' > \"$(echo .portkit-venv/lib/python3*/site-packages)/runner.pth\""
    - ".portkit-venv/bin/pip install --quiet --ignore-installed --no-deps ."
    - ".portkit-venv/bin/pip install --quiet . 'click>=8.1' 'filelock>=3.12' 'jinja2>=3.1' 'ml-dtypes>=0.5' 'numpy>=1.26' 'pyproject-hooks>=1.1' 'rich>=13' 'setuptools>=70.1' 'tree-sitter>=0.23' 'tree-sitter-cuda>=0.21' 'wheel>=0.43'"
    # Install the toolchains
    - ".portkit-venv/bin/portkit setup cuda triton"
    # See that the device can be used
    - ".portkit-venv/bin/portkit doctor cuda triton --require device"
    # Check on the device
    - ".portkit-venv/bin/portkit check --profile hopper --target cuda --target triton --require device --quick --json > portkit-results/device-hopper.json"
    # Install the wheel
    - ".portkit-venv/bin/pip install --quiet --ignore-installed --no-deps portkit-dist/*.whl"
    - ".portkit-venv/bin/pip install --quiet . portkit-dist/*.whl"
    # Check the installed wheel
    - ".portkit-venv/bin/portkit check --profile hopper --target cuda --target triton --require device --quick --wheel portkit-dist/*.whl --json > portkit-results/device-hopper.wheel.json"
  after_script:
    - mkdir -p portkit-results
    - echo "$CI_JOB_STATUS" > portkit-results/device-hopper.status
  artifacts:
    when: always
    paths: [portkit-results]

portkit-device-blackwell:
  tags: ["blackwell"]
  needs: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_PIPELINE_SOURCE == "web"
      when: always
    - if: "$CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH =~ /^main$/"
      when: always
  script:
    # Install portkit
    - "rm -rf portkit-results && mkdir portkit-results"
    - "python3 -m venv --clear .portkit-venv"
    - "python3 -c 'import sys; [print(f\"import site; site.addsitedir({p!a})\") for p in sys.path if p.endswith(\"-packages\")]' > \"$(echo .portkit-venv/lib/python3*/site-packages)/runner.pth\""
    - ".portkit-venv/bin/pip install --quiet --ignore-installed --no-deps ."
    - ".portkit-venv/bin/pip install --quiet . 'click>=8.1' 'filelock>=3.12' 'jinja2>=3.1' 'ml-dtypes>=0.5' 'numpy>=1.26' 'pyproject-hooks>=1.1' 'rich>=13' 'setuptools>=70.1' 'tree-sitter>=0.23' 'tree-sitter-cuda>=0.21' 'wheel>=0.43'"
    # Install the toolchains
    - ".portkit-venv/bin/portkit setup cuda triton"
    # See that the device can be used
    - ".portkit-venv/bin/portkit doctor cuda triton --require device"
    # Check on the device
    - ".portkit-venv/bin/portkit check --profile blackwell --target cuda --target triton --require device --quick --json > portkit-results/device-blackwell.json"
  after_script:
    - mkdir -p portkit-results
    - echo "$CI_JOB_STATUS" > portkit-results/device-blackwell.status
  artifacts:
    when: always
    paths: [portkit-results]

portkit-device-cdna3:
  tags: ["cdna3"]
  needs: [portkit-wheel]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_PIPELINE_SOURCE == "web"
      when: always
    - if: "$CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH =~ /^main$/"
      when: always
  script:
    # Install portkit
    - "rm -rf portkit-results && mkdir portkit-results"
    - "python3 -m venv --clear .portkit-venv"
    - "python3 -c 'import sys; [print(f\"import site; site.addsitedir({p!a})\") for p in sys.path if p.endswith(\"-packages\")]' > \"$(echo .portkit-venv/lib/python3*/site-packages)/runner.pth\""
    - ".portkit-venv/bin/pip install --quiet --ignore-installed --no-deps ."
    - ".portkit-venv/bin/pip install --quiet . 'click>=8.1' 'filelock>=3.12' 'jinja2>=3.1' 'ml-dtypes>=0.5' 'numpy>=1.26' 'pyproject-hooks>=1.1' 'rich>=13' 'setuptools>=70.1' 'tree-sitter>=0.23' 'tree-sitter-cuda>=0.21' 'wheel>=0.43'"
    # Install the toolchains
    - ".portkit-venv/bin/portkit setup hip"
    # See that the device can be used
    - ".portkit-venv/bin/portkit doctor hip --require device"
    # Check on the device
    - ".portkit-venv/bin/portkit check --profile cdna3 --target hip --require device --quick --json > portkit-results/device-cdna3.json"
    # Install the wheel
    - ".portkit-venv/bin/pip install --quiet --ignore-installed --no-deps portkit-dist/*.whl"
    - ".portkit-venv/bin/pip install --quiet . portkit-dist/*.whl"
    # Check the installed wheel
    - ".portkit-venv/bin/portkit check --profile cdna3 --target hip --require device --quick --wheel portkit-dist/*.whl --json > portkit-results/device-cdna3.wheel.json"
  after_script:
    - mkdir -p portkit-results
    - echo "$CI_JOB_STATUS" > portkit-results/device-cdna3.status
  artifacts:
    when: always
    paths: [portkit-results]

portkit-device-xe-hpc:
  tags: ["xe-hpc"]
  needs: [portkit-wheel]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_PIPELINE_SOURCE == "web"
      when: always
    - if: "$CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH =~ /^main$/"
      when: always
  script:
    # Install portkit
    - "rm -rf portkit-results && mkdir portkit-results"
    - "python3 -m venv --clear .portkit-venv"
    - "python3 -c 'import sys; [print(f\"import site; site.addsitedir({p!a})\") for p in sys.path if p.endswith(\"-packages\")]' > \"$(echo .portkit-venv/lib/python3*/site-packages)/runner.pth\""
    - ".portkit-venv/bin/pip install --quiet --ignore-installed --no-deps ."
    - ".portkit-venv/bin/pip install --quiet . 'click>=8.1' 'filelock>=3.12' 'jinja2>=3.1' 'ml-dtypes>=0.5' 'numpy>=1.26' 'pyproject-hooks>=1.1' 'rich>=13' 'setuptools>=70.1' 'tree-sitter>=0.23' 'tree-sitter-cuda>=0.21' 'wheel>=0.43'"
    # Install the toolchains
    - ".portkit-venv/bin/portkit setup sycl"
    # See that the device can be used
    - ".portkit-venv/bin/portkit doctor sycl --require device"
    # Check on the device
    - ".portkit-venv/bin/portkit check --profile xe-hpc --target sycl --require device --quick --json > portkit-results/device-xe-hpc.json"
    # Install the wheel
    - ".portkit-venv/bin/pip install --quiet --ignore-installed --no-deps portkit-dist/*.whl"
    - ".portkit-venv/bin/pip install --quiet . portkit-dist/*.whl"
    # Check the installed wheel
    - ".portkit-venv/bin/portkit check --profile xe-hpc --target sycl --require device --quick --wheel portkit-dist/*.whl --json > portkit-results/device-xe-hpc.wheel.json"
  after_script:
    - mkdir -p portkit-results
    - echo "$CI_JOB_STATUS" > portkit-results/device-xe-hpc.status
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
    - portkit-device-blackwell
    - portkit-device-cdna3
    - portkit-device-xe-hpc
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_PIPELINE_SOURCE == "web"
      when: always
    - if: "$CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH =~ /^main$/"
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
