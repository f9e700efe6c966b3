PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --constraint requirements.txt

.PHONY: demo test test-all lint docs install dev

demo: install
	$(BIN)/python -m benchmarks.fewshot --dataset digits --recipe tuned --seeds 3 5 --epochs 8 --out results/demo

test: dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

test-all: dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m ""

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: dev
	$(BIN)/mkdocs build --strict

install: $(VENV)/.base
dev: $(VENV)/.dev

$(VENV)/.base: setup.cfg requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

# The tests need only medmnist's tables and TF Serving's messages, not the frameworks that they pin.
$(VENV)/.dev: $(VENV)/.base
	$(INSTALL) --editable ".[dev,dicom,docs,export,heic,notebooks,pretrained,serve,video,volumes]"
	$(INSTALL) --no-deps medmnist tensorflow-serving-api
	touch $@
