PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --dist worksteal

.PHONY: setup toolchains demo docs check test lint

setup: .venv/.installed

.venv/.installed: pyproject.toml setup.py
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.extras: .venv/.installed ci/constraints.txt
	$(BIN)/pip install --quiet --constraint ci/constraints.txt --editable '.[hip,sycl,triton,llm,ray,dev,docs]'
	touch $@

toolchains: setup .venv/.extras
	$(BIN)/portkit setup cuda
	$(BIN)/portkit setup hip
	-PORTKIT_HIP_VERSION=7.2 $(BIN)/portkit setup hip # Debian alone has it, and its tests are skipped elsewhere
	$(BIN)/portkit setup sycl
	$(BIN)/portkit setup ascend

demo: setup
	$(BIN)/portkit translate examples/saxpy.cu --to hip -o build/demo
	for target in cuda hip sycl triton; do $(BIN)/portkit render examples/fused_norm.py --to $$target -o build/demo || exit; done
	$(BIN)/python examples/fused_norm.py

docs: setup
	$(BIN)/pip install --quiet --editable '.[docs]'
	$(BIN)/python docs/tools/reference.py
	$(BIN)/mkdocs build

check: lint
	$(PYTEST) -m 'not (needs or gpu or slow)'

test: toolchains
	$(PYTEST)

lint: .venv/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python ci/imports.py
	$(BIN)/python ci/typecheck.py
