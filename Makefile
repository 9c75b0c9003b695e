# PYTHON names the interpreter. Without it, tools/create-venv.sh finds or downloads a supported one.
VENV ?= .venv
BIN := $(VENV)/bin
PIP ?= $(BIN)/pip
# A worker process for each core, up to 4. Each test file stays in one worker, which then builds its fixtures once.
PYTEST_OPTIONS ?= --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo install test lint FORCE

demo: install
	$(BIN)/reidkit demo --out runs/demo

install: $(VENV)/installed

# Idle OpenMP threads sleep instead of spinning, since the workers share the cores.
test: $(VENV)/installed-dev
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest $(PYTEST_OPTIONS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Checked every time, and rewritten only when the environment has to be created again.
$(VENV)/pyvenv.cfg: FORCE
	@PYTHON='$(PYTHON)' sh tools/create-venv.sh '$(VENV)'

$(VENV)/installed: pyproject.toml $(VENV)/pyvenv.cfg
	$(PIP) install --quiet --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml $(VENV)/pyvenv.cfg
	$(PIP) install --quiet --editable '.[train,cluster,test,lint]'
	@touch $@ $(VENV)/installed
