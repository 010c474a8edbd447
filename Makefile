# Each target sets up what it needs in a virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
CPP := $(shell find src/cpp -name '*.[ch]pp')

.PHONY: demo test bench lint format clean

demo: $(VENV)/built
	$(BIN)/python -m examples.reviews

# The BLAS threads of two processes would spin against each other.
test: $(VENV)/with-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=2

# These two variables would hold the peers to slow kernels.
bench: $(VENV)/with-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m pytest benchmarks $(ARGS)

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run -Werror $(CPP)

format: $(VENV)/with-lint
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CPP)

clean:
	rm -rf $(VENV) build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# An editable install: a change to the Python needs no rebuild.
$(VENV)/built: pyproject.toml CMakeLists.txt $(CPP) | $(BIN)/python
	$(PIP) --editable .
	touch $@

.PRECIOUS: $(VENV)/with-%
$(VENV)/with-%: $(VENV)/built
	$(BIN)/python tools/extras.py $* > $@.txt
	$(PIP) --requirement $@.txt
	touch $@
