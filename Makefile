# Each target sets up all that it needs: system packages, .venv and the build.

# Or make would try to build the folder viz/page from viz/page.cc.
MAKEFLAGS += --no-builtin-rules

PYTHON ?= python3
JOBS ?= $(shell nproc)
export PYTHON
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

# One build serves the Python module, the C++ tests and the benchmarks.
BUILD := build/editable
REPORTS := $(CURDIR)/build/reports
# Folders are listed too, since removing a file changes only its folder.
SOURCES := CMakeLists.txt pyproject.toml $(shell find cmake symbolic codegen backends core viz python \
  -name quorem -path 'python/*' -prune -o -print)

.PHONY: help demo test test-models lint format sanitize fuzz bench bench-gpu bench-models peers
.PHONY: test-torch test-torch-quick test-vulkan bench-amd bench-lengths
.PHONY: wheel test-wheel test-emitters test-sources sanitize-threads bench-page bench-stress setup clean build-packages
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

demo: setup ## Follow one computation from views to a kernel, beside NumPy
	@.venv/bin/python examples/demo.py build/demo.html

test: setup .venv/test.stamp ## Run the C++ and Python tests; PRESET names a CMake preset for the C++
	@scripts/install-packages test
	@rm -rf "$(REPORTS)" && mkdir -p "$(REPORTS)"
	$(if $(PRESET),cmake --preset $(PRESET))
	cmake --build $(if $(PRESET),--preset $(PRESET),$(BUILD))
	@status=0; \
	ctest $(if $(PRESET),--preset $(PRESET),--test-dir $(BUILD)) --parallel $(JOBS) \
	  --output-on-failure --progress --output-junit "$(REPORTS)/ctest.xml" || status=1; \
	QUOREM_CACHE_DIR="$(CURDIR)/$(BUILD)/kernel-cache" .venv/bin/python -m pytest --quiet \
	  --numprocesses $(JOBS) --dist worksteal --junitxml "$(REPORTS)/pytest.xml" || status=1; \
	.venv/bin/python scripts/count_results.py "$(REPORTS)/ctest.xml" "$(REPORTS)/pytest.xml" \
	  && exit $$status

wheel: setup .venv/wheel.stamp ## Build a self-contained wheel and an sdist, in dist/
	@scripts/build-wheel .venv $(BUILD) dist

test-wheel: wheel .venv/test.stamp ## Install the wheel in a new environment, and run it there
	.venv/bin/python -m pytest --quiet tests/packaging/test_wheel.py \
	  --junitxml "$(REPORTS)/wheel.xml"

test-sources: wheel .venv/test.stamp ## Have pip build the sdist and the last commit, and run each
	.venv/bin/python -m pytest --quiet tests/packaging/test_sources.py

test-emitters: setup .venv/test.stamp ## Run the Python tests of values with each kernel made both ways, and compared
	QUOREM_CROSS_CHECK=1 QUOREM_CACHE_DIR="$(CURDIR)/$(BUILD)/kernel-cache" .venv/bin/python -m pytest \
	  --quiet --numprocesses $(JOBS) --dist worksteal tests/python -k "not vulkan" \
	  --ignore tests/python/stress --ignore tests/python/package

WITH_CURRENT := QUOREM_CACHE_DIR="$(CURDIR)/$(BUILD)/kernel-cache" scripts/with-lavapipe current

test-vulkan: setup .venv/test.stamp ## Run the tests that depend on the Vulkan driver on the current lavapipe
	@scripts/install-packages test
	$(WITH_CURRENT) .venv/bin/python -m pytest --quiet --numprocesses $(JOBS) --dist worksteal \
	  --junitxml "$(REPORTS)/vulkan.xml" -k vulkan tests/python/schedules/test_vulkan_*.py \
	  tests/python/quantization/test_block_products_on_vulkan.py tests/python/ops/test_elementwise.py

lint: .venv/build.stamp .venv/test.stamp .venv/lint.stamp ## Check formatting, lints and types
	@scripts/install-packages lint
	@scripts/lint

format: .venv/lint.stamp ## Format the C++ and the Python
	@scripts/install-packages lint
	git ls-files -z '*.h' '*.cc' | xargs -0 clang-format-19 -i
	.venv/bin/ruff format --quiet

sanitize: ## Run the C++ tests and their kernels under ASan and UBSan
sanitize-threads: ## Run them under TSan
sanitize sanitize-threads:
	@scripts/install-packages build test
	cmake --preset $@
	cmake --build --preset $@
	ctest --preset $@ --parallel $(JOBS)

fuzz: .venv/test.stamp ## Fuzz the parsers of model files, each for FUZZ_SECONDS
	@scripts/install-packages fuzz
	scripts/fuzz .venv/bin/python build/fuzz $(or $(FUZZ_SECONDS),60)

bench: setup ## Time the workloads beside the installed peers; ARGS=--help lists the options
	@cmake --build $(BUILD) --target replay_benchmark > /dev/null
	@.venv/bin/python -m bench --replay $(BUILD)/bench/replay_benchmark --json build/bench.json $(ARGS)

bench-page: ## Rewrite docs/performance.md and its chart from what `make bench` saved
	@.venv-peers/bin/python -m bench.report.page build/bench.json

bench-stress: setup ## Time very long chains, and watch the memory of long runs
	@.venv/bin/python -m bench.stress $(ARGS)

bench-lengths: setup ## Time batches of ever new lengths, with and without a Dim
	@.venv/bin/python -m bench.lengths $(ARGS)

bench-gpu: setup ## Compare Vulkan with copy bandwidth, the vendor's matmul and the plain schedule
	@.venv/bin/python -m bench.gpu $(ARGS)

bench-amd: setup ## Count the instructions, loads, registers and spills that AMD's compiler makes
	@scripts/install-packages test
	@.venv/bin/python -m bench.amd $(ARGS)

test-models: setup .venv/test.stamp .venv-models/stamp ## Check real models against transformers and llama.cpp
	.venv/bin/python -m pytest --verbose --capture=no tests/models

# pytest's own log handler would turn on Dynamo's slow structured logs.
TORCH_TESTS := .venv-torch/bin/python -m pytest --quiet -p no:logging tests/pytorch

test-torch-quick: setup .venv/test.stamp .venv-torch/stamp ## Test the backend of torch.compile
	$(TORCH_TESTS) --ignore tests/pytorch/test_models.py --numprocesses $(JOBS) --dist worksteal \
	  --junitxml "$(REPORTS)/torch.xml"

test-torch: test-torch-quick ## Also on published models, and on samples of every PyTorch operator
	$(TORCH_TESTS)/test_models.py
	.venv-torch/bin/python tests/pytorch/operator_samples.py $(ARGS)

bench-models: setup .venv/test.stamp .venv-models/stamp ## Time language models beside llama.cpp
	@.venv/bin/python -m bench.models $(ARGS)

peers: build-packages ## Install PyTorch, JAX and the other peers for the benchmark (several GB)
	@scripts/install-packages bench
	@scripts/make-venv .venv-peers peers

setup: .venv/quorem.stamp ## Build, and install the package into .venv

clean: ## Remove the builds and .venv
	rm -rf build .venv

build-packages:
	@scripts/install-packages build

.venv/%.stamp: pyproject.toml | build-packages
	@scripts/make-venv .venv $*
	@touch $@

# pip compiles llama.cpp for this processor.
.venv-models/stamp: pyproject.toml | build-packages
	@scripts/make-venv .venv-models models
	@touch $@

.venv-torch/stamp: pyproject.toml | .venv/build.stamp
	@scripts/make-torch-venv .venv-torch .venv
	@touch $@

.venv/quorem.stamp: .venv/build.stamp $(SOURCES)
	@scripts/install-editable .venv $(BUILD)
	@touch $@
