PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slicer check

demo: .venv/installed
	$(BIN)/intraop demo --overwrite

test: .venv/installed-dev
	$(BIN)/pytest --ignore tests/slicer

# Against 3D Slicer's own libraries, which take 1 GB. The import fails if the tests would skip.
test-slicer: .venv/installed-slicer
	$(BIN)/python -c 'import slicer'
	$(BIN)/pytest tests/slicer

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

.venv/installed-slicer: .venv/installed-dev
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.[slicer]'
	touch $@
