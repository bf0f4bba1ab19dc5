PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
MAPPED := datamodules experiments inference labelgen models

.PHONY: setup demo test lint bench

setup: $(READY)

# OpenCV's two builds share one folder, so the contrib build is laid over the other at the end.
$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --quiet --editable '.[contrib,nyu,onnx,pydensecrf,dev]'
	$(BIN)/pip install --quiet --force-reinstall --no-deps opencv-contrib-python-headless
	touch $@

demo: $(READY)
	$(BIN)/boxseg demo

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

# mypy and the import rules do not follow setuptools' package-dir, so they check a copy in the installed shape.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/types/boxseg
	mkdir -p build/types/boxseg
	cp -R $(abspath $(filter-out %__pycache__,$(wildcard boxseg/*)) $(MAPPED)) build/types/boxseg/
	cd build/types && ../../$(BIN)/mypy --strict --config-file ../../pyproject.toml -p boxseg
	cd build/types && ../../$(BIN)/lint-imports --no-cache --config ../../pyproject.toml

# One benchmark alone: make bench ONLY=labels
bench: $(READY)
	$(BIN)/python -m boxseg.experiments.benchmarks $(ONLY)
