# `make demo` and `make test` do all their own set-up on Debian, Ubuntu and Raspberry Pi OS.

# LiteRT and ONNX Runtime have no build for a Python newer than that of .python-version.
PINNED = python$(file < .python-version)
PYTHON ?= $(shell $(PINNED) -V >/dev/null 2>&1 && echo $(PINNED) || echo python3)
VENV ?= .venv
BIN = $(VENV)/bin

RUN_PACKAGES = python3 python3-venv libportaudio2
TEST_PACKAGES = chromium mosquitto mosquitto-clients openssl prometheus python3-gi systemd gir1.2-gst-rtsp-server-1.0 \
	gstreamer1.0-plugins-base gstreamer1.0-plugins-good
SUDO = $(shell [ "$$(id -u)" = 0 ] || echo sudo)

# Asks for root only when something is missing.
define apt_install
	@if ! command -v apt-get >/dev/null; then echo "There is no apt here. Install the equivalents of: $(1)"; \
	elif [ "$$(dpkg-query -W -f '$${db:Status-Status}\n' $(1) 2>/dev/null | grep -cx installed)" -lt $(words $(1)) ]; then \
		$(SUDO) apt-get update -qq && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(1); \
	fi
endef

QUICK_TESTS = tests/config tests/detection tests/inference tests/schemas tests/sinks tests/storage tests/formats \
	tests/test_end_to_end.py

.PHONY: demo install test test-quick lint run-packages test-packages ntfy
.NOTPARALLEL:

demo: install
	$(BIN)/edgeguard demo

install: $(VENV)/.base

test: $(VENV)/.test test-packages ntfy
	$(BIN)/pytest -q --numprocesses 3

test-quick: $(VENV)/.test test-packages
	$(BIN)/pytest -q --numprocesses 3 $(QUICK_TESTS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

run-packages:
	$(call apt_install,$(RUN_PACKAGES))

test-packages:
	$(call apt_install,$(TEST_PACKAGES))

# Debian has the ntfy server from release 13 on, and conda-forge has it too. Without it, its tests are skipped.
ntfy: $(VENV)/.test test-packages
	@if command -v ntfy >/dev/null || [ -x $(VENV)/ntfy/bin/ntfy ]; then :; \
	elif command -v micromamba >/dev/null; then micromamba create -q -y -p $(abspath $(VENV))/ntfy -c conda-forge ntfy; \
	elif apt-cache show ntfy 2>/dev/null | grep -q '^Version: [2-9]'; then \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends ntfy; \
	else echo "Install ntfy to run its tests: https://docs.ntfy.sh/install/"; \
	fi

# A virtual environment, because Debian refuses pip outside one (PEP 668).
$(VENV)/.base: pyproject.toml | run-packages
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.test: $(VENV)/.base
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test]'
	touch $@

$(VENV)/.lint: $(VENV)/.test
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[lint]'
	touch $@
