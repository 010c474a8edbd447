# Each target sets up what it needs in a virtual environment. CONTRIBUTING.md describes them.
PYTHON ?= python3
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.15
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
CPP := $(shell find src tests -name '*.[ch]pp' -o -name '*.h')
SOURCES := pyproject.toml CMakeLists.txt $(shell find src -type f -not -path '*/__pycache__/*')
export PATH := $(BIN):$(PATH)

.PHONY: demo test upstream bench bench-quick lint format site wheel sanitize fuzz portable versions clean

demo: $(VENV)/installed-for-this-cpu
	@$(BIN)/python -m examples.reviews

test: $(VENV)/with-test $(VENV)/installed
	tools/test_installed.sh $(BIN)/python $(ARGS)

upstream: $(VENV)/with-upstream $(VENV)/installed
	$(BIN)/python -m tests.upstream $(ARGS)

# These two variables would hold the peers to slow kernels.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python

bench: $(VENV)/with-bench $(VENV)/installed
	$(BENCH) -m pytest benchmarks -rsf $(ARGS)

bench-quick: $(VENV)/with-bench-quick $(VENV)/installed
	$(BENCH) -m benchmarks.quick $(ARGS)

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=src/python $(BIN)/lint-imports --no-cache
	$(BIN)/clang-format --dry-run -Werror $(CPP)

format: $(VENV)/with-lint
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CPP)

site: $(VENV)/with-docs
	$(BIN)/mkdocs build --strict --quiet

wheel: dist/built

sanitize: $(VENV)/with-test $(VENV)/with-variants
	tools/sanitize.sh

portable: $(VENV)/with-test $(VENV)/with-variants $(VENV)/installed
	tools/portable.sh

fuzz: $(VENV)/with-test $(VENV)/with-variants $(VENV)/installed-for-this-cpu
	tools/fuzz.sh $(SECONDS)

versions:
	tools/versions.sh oldest $(OLDEST_PYTHON) $(ARGS)
	tools/versions.sh newest $(NEWEST_PYTHON) $(ARGS)

clean:
	rm -rf $(VENV) build dist site

$(BIN)/python:
	@$(PYTHON) -m venv $(VENV)

# The wheel is built from the sdist, which shows that the sdist is whole.
dist/built: $(SOURCES) $(VENV)/with-wheel
	rm -rf dist
	MAKEFLAGS= $(BIN)/python -m build
ifeq ($(shell uname),Linux)
	$(BIN)/auditwheel repair --wheel-dir dist dist/*-linux_*.whl && rm dist/*-linux_*.whl
endif
	touch $@

$(VENV)/installed: dist/built
	$(PIP) --force-reinstall --no-deps dist/*.whl
	touch $@ $(VENV)/installed-for-this-cpu

# A quicker build than the wheel, which it replaces. pip reinstalls a folder whatever its version.
$(VENV)/installed-for-this-cpu: $(SOURCES) | $(BIN)/python
	@echo "Compiling steepest for this CPU, which takes a few minutes. The log is $(VENV)/build.log."
	@rm -f $(VENV)/installed
	@MAKEFLAGS= $(BIN)/python -m pip install --verbose --disable-pip-version-check \
	  --config-settings=cmake.define.STEEPEST_THIS_CPU=ON . > $(VENV)/build.log 2>&1 || \
	  { cat $(VENV)/build.log >&2; exit 1; }
	@touch $@

.PRECIOUS: $(VENV)/with-%
$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python tools/extras.py $* > $@.txt
	$(PIP) --requirement $@.txt
	touch $@

# With -j the wheel builds while pip works, but only one pip may run at a time.
$(VENV)/with-test: | $(VENV)/with-wheel
$(VENV)/with-lint: | $(VENV)/with-test
$(VENV)/with-docs: | $(VENV)/with-lint
