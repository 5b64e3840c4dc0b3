PYTHON ?= python3
BIN := .venv/bin
CORPUS ?= conf/demo-corpus

.PHONY: install demo java test check fix docs bench

install: .venv/.dev

.venv/.core: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "corpusmill needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/.dev: .venv/.core
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

.venv/.bench: .venv/.dev
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	@touch $@

java:
	@"$(if $(JAVA_HOME),$(JAVA_HOME)/bin/)java" -version >/dev/null 2>&1 || { \
	  echo "Spark needs Java 17 or newer. Install it: apt install openjdk-17-jre-headless, or brew install openjdk@17."; exit 1; }

demo: java .venv/.core
	$(BIN)/corpusmill run conf/demo.yaml --overwrite
	@echo; echo "A document's top terms:"
	@$(BIN)/corpusmill top-terms runs/demo/tfidf inaugural-376137-7 --top 8
	@echo; echo "Nearest words:"
	@$(BIN)/corpusmill similar runs/demo/word2vec father congress morning --top 4
	@echo; echo "Outputs: runs/demo/"
	@echo "MLflow:  $(BIN)/mlflow ui --backend-store-uri sqlite:///mlflow.db"

test: java .venv/.dev
	$(BIN)/pytest

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

fix: .venv/.dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: .venv/.core
	$(BIN)/python -m corpusmill.cli.reference > docs/reference.md

bench: java .venv/.bench
	$(BIN)/python -m benchmarks --corpus $(CORPUS) $(if $(JUDGEMENTS),--judgements $(JUDGEMENTS)) $(ONLY)
