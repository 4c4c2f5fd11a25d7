PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ROBOSUITE := $(VENV)-robosuite
LEROBOT := $(VENV)-lerobot
LEROBOT_PYTHON ?= python3.12
SITE := -c "import site; print(site.getsitepackages()[0])"

.PHONY: train test test-robosuite test-lerobot gpu lint install

# make train ARGS="env.task=push-v3 seed=1"
train: $(VENV)/.installed
	$(BIN)/python train.py env=metaworld algo=sac $(ARGS)

test: lint
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

# Compiling robosuite's controllers would take longer than these tests do.
test-robosuite: $(ROBOSUITE)/.installed
	NUMBA_DISABLE_JIT=1 $(ROBOSUITE)/bin/python -m pytest tests/envs/test_robosuite.py $(ARGS)

# LeRobot needs Python 3.12 and a PyTorch of its own, which is too much for every check.
test-lerobot: $(VENV)/.installed-dev
	$(LEROBOT_PYTHON) -m venv $(LEROBOT)
	$(LEROBOT)/bin/python -m pip install 'lerobot[dataset,hardware]' ./lerobot_plugin
	LEROBOT_PYTHON=$(LEROBOT)/bin/python $(BIN)/pytest tests/serving/test_lerobot_plugin.py $(ARGS)

# The tests and timings that need a GPU.
gpu: $(VENV)/.installed-dev
	$(BIN)/pytest tests/agents/test_gpu.py
	TEST_DEVICE=cuda $(BIN)/pytest tests/commands/test_arm.py -k two_processes
	$(BIN)/python benchmarks/gpu.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed

# Without Debian's python3-venv, this fails after it has made the interpreter.
$(BIN)/python:
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m pip install --constraint constraints.txt --no-deps openpi-client
	touch $@ $(VENV)/.installed

# robosuite needs an older NumPy. Its environment has what differs, and borrows the rest.
$(ROBOSUITE)/.installed: constraints-robosuite.txt $(VENV)/.installed-dev
	$(PYTHON) -m venv $(ROBOSUITE)
	$(BIN)/python $(SITE) > "$$($(ROBOSUITE)/bin/python $(SITE))/borrowed.pth"
	$(ROBOSUITE)/bin/python -m pip install --no-warn-conflicts \
		--constraint constraints-robosuite.txt --editable '.[robosuite]'
	touch $@
