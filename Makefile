PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
EXTRAS := contrib,dicom,nyu,onnx,pydensecrf,dev
MAPPED := datamodules experiments inference labelgen models

.PHONY: setup lock demo test lint bench

setup: $(READY)

# OpenCV's two builds share one folder, so the contrib build is laid over the other at the end.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --upgrade pip
	$(INSTALL) --editable '.[$(EXTRAS)]'
	$(INSTALL) --force-reinstall --no-deps opencv-contrib-python-headless
	touch $@

# Locks the newest versions that pyproject.toml allows. Run the tests before you commit the result.
lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/pip install --quiet --upgrade pip '.[$(EXTRAS)]'
	echo "# The versions that 'make setup' installs. 'make lock' writes this file." > constraints.txt
	build/lock/bin/pip list --format freeze --exclude boxseg >> constraints.txt
	rm -rf build/lock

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
