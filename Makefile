PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check --no-compile
PYTEST := $(BIN)/pytest -q --dist worksteal --maxprocesses 8
INSTALLED := $(VENV)/.installed
RUNNABLE := $(VENV)/.runnable

# Container images often set this, and then each process that starts compiles all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help install demo quick test lint format bench bench-peers scale drill soak fuzz agents dashboard lock

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile

install: $(INSTALLED) ## Set up .venv with the pinned versions

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("backstay needs Python 3.11 or later; set PYTHON=" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml requirements/dev.txt | $(BIN)/python
	$(PIP) --quiet -r requirements/dev.txt -e .
	@touch $@ $(RUNNABLE)

# Only what the proxy itself needs. pip is not quiet here, since this is a newcomer's first minute.
$(RUNNABLE): pyproject.toml requirements/runtime.txt | $(BIN)/python
	$(PIP) --constraint requirements/runtime.txt -e .
	@touch $@

demo: $(RUNNABLE) ## Watch the proxy ride out a failing provider
	@$(BIN)/backstay demo

quick: install ## Run the quick tier of the tests, in under a minute
	$(PYTEST) -n auto -m quick $(ARGS)

# Two workers to a core, since many tests wait for a time-out or for another process.
test: install ## Run the tests
	$(PYTEST) -n $$((2 * $$(getconf _NPROCESSORS_ONLN))) $(ARGS)

lint: install ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install ## Format the code
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

bench: install ## Measure the cost beside a bare relay
	$(BIN)/python -m bench $(ARGS)

bench-peers: install ## Measure beside LiteLLM, Portkey and vllm-router, installed in .cache
	$(BIN)/python -m bench.peers $(ARGS)

scale: install ## Measure how time and memory grow at ten times the usual size
	$(BIN)/python -m bench.scale $(ARGS)

soak: install ## Check 100,000 requests through faults, stops, reloads and kill -9
	$(BIN)/python -m bench.soak $(ARGS)

fuzz: ## Fuzz the parsers and the admin API, a minute each
	PYTHON=$(PYTHON) tests/fuzz/run $(ARGS)

drill: install ## Measure what clients see when the primary is sick
	$(BIN)/python -m bench.drill

agents: install ## Run real coding agents and llama.cpp through the proxy
	tests/agents/run $(ARGS)

dashboard: install ## Generate the Grafana dashboard's JSON
	$(BIN)/python -m grafana.generate

LOCK := uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header --no-annotate

lock: ## Pin the versions anew (needs uv; ARGS=--upgrade moves them all)
	$(LOCK) $(ARGS) --extra dev -o requirements/dev.txt
	$(LOCK) $(ARGS) --extra aws --extra azure --extra google --extra notify --extra oidc --extra postgres --extra redis --extra otel --constraints requirements/dev.txt -o requirements/runtime.txt
