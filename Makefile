# make run [DIR=folder] [ARGS="--continue"]   make test   make check   make install
PYTHON ?= python3
DIR ?= .
NAME = race growth overheads
BIN ?= $(HOME)/.local/bin
PIP = -m pip install --quiet --disable-pip-version-check -c constraints.txt
SOURCE := $(shell find engine tui themes tiller_launcher.py -not -path '*/__pycache__*')

.PHONY: run install test check bench peers

run: .venv/installed
	@cd $(DIR) && exec "$(CURDIR)/.venv/bin/tiller" $(ARGS)

install: .venv/installed
	mkdir -p "$(BIN)" && ln -sf "$(CURDIR)/.venv/bin/tiller" "$(BIN)/tiller"

test: .venv-dev/installed
	.venv-dev/bin/pytest -n auto --maxprocesses 8 $(ARGS)

check: .venv-dev/installed
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy --strict
	.venv-dev/bin/lint-imports

bench: .venv-dev/installed
	@cd tests && export PATH="$(CURDIR)/.venv-dev/bin:$$PATH" \
		PEERS_BIN="$${PEERS_BIN:-$(CURDIR)/.peers/node_modules/.bin}" && \
		for name in $(NAME); do python -m bench.$$name $(ARGS) || exit; done

peers:
	npm install --prefix .peers @openai/codex @mariozechner/pi-coding-agent

# Both environments hold the built wheel, not the checkout, so tests see what users get.
.venv/installed: WHAT = .
.venv-dev/installed: WHAT = '.[dev]'
.venv/installed .venv-dev/installed: pyproject.toml constraints.txt $(SOURCE)
	@echo "Installing Tiller into $(@D) ..." >&2
	@test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	@$(@D)/bin/python $(PIP) $(WHAT)
	@touch $@
