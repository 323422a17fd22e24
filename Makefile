PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
DECODER := tests/uplink/tahu

.PHONY: demo test lint test-programs

demo: .venv/.product
	$(BIN)/offnorm demo $(if $(BROKER),--broker '$(BROKER)')

test: test-programs lint $(DECODER)/node_modules
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 4 --dist worksteal

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-programs:
	@.ci/need mosquitto:mosquitto mosquitto_pub:mosquitto-clients socat:socat mbpoll:mbpoll \
		chromium:chromium openssl:openssl faketime:faketime unshare:util-linux \
		systemd-analyze:systemd node:nodejs npm:npm git:git fakeroot:fakeroot

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("offnorm needs Python 3.11+")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || .ci/need :python3-venv
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/pip
	$(PIP) -e .
	@touch $@

.venv/.development: pyproject.toml | $(BIN)/pip
	$(PIP) -e '.[dev,sparkplug]'
	@touch $@ .venv/.product

$(DECODER)/node_modules: $(DECODER)/package-lock.json | test-programs
	npm ci --prefix $(DECODER) --ignore-scripts --no-audit --no-fund
	@touch $@
