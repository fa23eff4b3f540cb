# Each target sets up all that it needs. scripts/build.sh explains ROS, WORKSPACE, OVERRIDES and PYTHON.
SHELL := bash
RUN := source scripts/activate.sh &&
TESTS ?= test
JOBS ?= auto
MINUTES ?= 10

.PHONY: build demo test lint pytest docs benchmark

build:
	@scripts/build.sh test

demo:
	@scripts/build.sh
	@$(RUN) robodyn demo -o demo

test: lint pytest

lint: build
	@$(RUN) ruff check . && ruff format --check . && mypy

pytest: build
	@$(RUN) OPENBLAS_NUM_THREADS=1 python -m pytest -n $(JOBS) --dist loadgroup --no-loadscope-reorder $(TESTS)

docs: build
	@$(RUN) python scripts/reference.py

benchmark: build
	@$(RUN) export OPENBLAS_NUM_THREADS=1 && python benchmarks/step_speed.py && python benchmarks/mlp_speed.py \
		&& python benchmarks/node_speed.py --minutes $(MINUTES)
