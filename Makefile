# make run [DIR=folder] [ARGS="--continue"] [PYTHON=python3.13]   make test   make check   make install
# Keep to what GNU Make 3.81 knows: macOS has no later one.
export DIR ?= .
NAME = race growth overheads
BIN ?= $(HOME)/.local/bin

.PHONY: run install test check wheels bench peers mcp-servers for-running for-testing for-checking

# The shell may have left the ~ of DIR=~/folder as it is.
run: for-running
	@case $$DIR in "~" | "~/"*) DIR=$$HOME$${DIR#?};; esac; \
		cd "$$DIR" && unset DIR && exec "$(CURDIR)/.venv/bin/tiller" $(ARGS)

install: for-running
	mkdir -p "$(BIN)" && ln -sf "$(CURDIR)/.venv/bin/tiller" "$(BIN)/tiller"
	@case :$$PATH: in *:"$(BIN)":*) ;; *) echo 'To run it by name, add $(BIN) to your PATH.';; esac

# Workers share rewritten test files as bytecode, which many container images turn off.
test: for-testing
	PYTHONDONTWRITEBYTECODE= .venv-dev/bin/pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

check: for-checking
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy --strict
	.venv-dev/bin/lint-imports

wheels: for-checking
	.venv-dev/bin/python scripts/wheels.py

bench: for-testing
	@cd tests && export PATH="$(CURDIR)/.venv-dev/bin:$$PATH" \
		PEERS_BIN="$${PEERS_BIN:-$(CURDIR)/.peers/node_modules/.bin}" && \
		for name in $(NAME); do python -m bench.$$name $(ARGS) || exit; done

peers:
	npm install --prefix .peers @anthropic-ai/claude-code @openai/codex @mariozechner/pi-coding-agent

mcp-servers:
	npm install --silent --prefix .mcp-servers @modelcontextprotocol/server-filesystem@2026.8.31 \
		@agentclientprotocol/sdk@2.14.0

for-running:
	@sh scripts/install.sh .venv

for-testing:
	@sh scripts/install.sh .venv-dev test

for-checking:
	@sh scripts/install.sh .venv-dev dev
