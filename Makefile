PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup java demo test lint chaos deployed bench

setup: .venv/installed java

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "streamperf needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# The local Kafka needs Java 17, and Maven to fetch it once. With KAFKA_HOME set, Java is enough.
java:
	@command -v mvn >/dev/null || [ -n "$$KAFKA_HOME" ] || sh .ci/install maven

demo: setup
	$(BIN)/streamperf demo

test: setup
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

chaos: setup
	$(BIN)/python -m tests.chaos --seed $(or $(SEED),1)

deployed: setup
	STREAMPERF_TEST_BASE=$(or $(BASE),$(error name a base image with BASE=; see docs/contributing.md)) $(BIN)/pytest tests/deploy

bench: setup
	$(BIN)/python -m benchmarks
