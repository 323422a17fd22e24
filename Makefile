PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
DECODER := tests/uplink/tahu

# The tests start hundreds of processes. Each module is compiled once, when it is first imported.
unexport PYTHONDONTWRITEBYTECODE
export OMP_NUM_THREADS := 1

LOGIC := $(addprefix tests/,alarms config history learned methods signals store upgrade)

# A few tests of each library that offnorm uses, to be run on its lowest allowed version.
ON_LOWEST := tests/config/test_cases.py tests/config/test_init.py tests/learned/test_words.py \
	tests/history/test_workbooks.py tests/methods/test_uvmgtree.py tests/modbus/test_frames.py \
	tests/modbus/test_simulator.py tests/mqtt/test_paths.py tests/mqtt/test_tls.py \
	tests/signals/test_formulas.py tests/install/test_libraries.py tests/daemon/test_footprint.py \
	tests/history/test_times.py::test_a_time_that_the_zone_left_out_is_refused \
	tests/store/test_squaring.py::test_the_record_of_what_was_told_can_itself_be_lost_or_cut_short
IMAGE := build/gateway/made-$(firstword $(shell cksum tests/gateway/image.sh))

.PHONY: demo test test-logic test-live test-lowest test-gateway lint lock test-programs

demo: .venv/.product
	$(BIN)/offnorm demo $(if $(BROKER),--broker '$(BROKER)')

test: test-programs
	@echo 'Testing. Each of four parts reports as it ends, within five to ten minutes.'
	@$(MAKE) --jobs --output-sync --no-print-directory lint test-lowest test-logic test-live

# These only compute, so they take the time that the others spend waiting for daemons and brokers.
test-logic: .venv/.development
	nice $(BIN)/pytest -q -n 2 --dist worksteal $(LOGIC)

test-live: test-programs .venv/.development $(DECODER)/node_modules
	$(BIN)/pytest -q -n 4 --dist loadfile --no-loadscope-reorder $(addprefix --ignore=,$(LOGIC))

test-lowest: test-programs .venv-lowest/.ready
	.venv-lowest/bin/pytest -q $(ON_LOWEST)

test-gateway: .venv/.development $(IMAGE)
	@.ci/need qemu-system-x86_64:qemu-system-x86 mke2fs:e2fsprogs git:git
	$(BIN)/pytest -x -v --tb=short --durations=0 --override-ini addopts= tests/gateway

lock:
	$(PYTHON) -m venv --clear .venv-lock
	.ci/requirements gateway | .venv-lock/bin/pip install --quiet --requirement /dev/stdin
	{ echo '# What a gateway installs, on Python 3.11 and later. `make lock` writes it.'; \
		.venv-lock/bin/pip freeze; } >systemd/requirements.lock

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	nice $(BIN)/mypy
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
	$(PIP) --no-compile -e '.[dev,sparkplug]'
	@touch $@ .venv/.product

.venv-lowest/.ready: pyproject.toml | $(BIN)/pip
	$(PYTHON) -m venv --clear --without-pip .venv-lowest
	$(BIN)/pip --python .venv-lowest/bin/python install --quiet --disable-pip-version-check \
		--no-compile -e . $$($(BIN)/python .ci/requirements lowest) pytest pytest-timeout hypothesis
	@touch $@

$(IMAGE):
	@.ci/need debootstrap:debootstrap cpio:cpio depmod:kmod mke2fs:e2fsprogs
	rm -rf $(@D) && mkdir -p $(@D)
	$$([ "$$(id -u)" = 0 ] || echo sudo) tests/gateway/image.sh $(@D)
	@touch $@

$(DECODER)/node_modules: $(DECODER)/package-lock.json | test-programs
	npm ci --prefix $(DECODER) --ignore-scripts --no-audit --no-fund
	@touch $@
