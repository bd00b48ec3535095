# `make demo` and `make test` need only Python 3.11 or later. Each target sets up what it needs, from requirements.txt.

PYTHON ?= python3
BIN := .venv/bin
# Beam imports Google's and AWS's libraries wherever it finds them, which takes seconds. So they live apart.
CLOUD := .tools/cloud
NEWEST_PYTHON ?= python3.14
NEWEST := .tools/newest
PIP_INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.txt
# Without cached bytecode, each start of Python would compile Beam anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint test-newest test-deployed test-spark test-prebid fuzz lock clean

demo: .venv/installed
	$(BIN)/admatch run --logs sample_logs/access.log.gz --pages sample_logs/pages.csv --ads sample_logs/ads.csv --clicks sample_logs/clicks.csv --overrides sample_logs/overrides.csv --out out
	$(BIN)/python sample_logs/make_site.py out/site
	$(BIN)/admatch export out --format json --out out/site/ads
	@echo "To see the ads on the site: $(PYTHON) -m http.server --bind 127.0.0.1 --directory out/site"
	@echo "and open http://127.0.0.1:8000/sports/choosing-a-putter/"

test: .venv/installed-dev
	$(BIN)/pytest --quiet --numprocesses auto --dist loadfile -m 'not slow'

# Browsers, servers, other processes and the manual's examples. Needs Chromium, nginx, Hugo and Jekyll.
test-slow: .venv/installed-dev
	$(BIN)/pytest --quiet --numprocesses auto --dist loadfile -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The same tests on the newest Python that Beam supports. WordLlama is compiled there, which needs a C++ compiler.
test-newest: $(NEWEST)/installed
	$(NEWEST)/bin/pytest --quiet --numprocesses auto --dist loadfile -m 'not slow' $(NEWEST_TESTS)

# The installed wheel, S3, Cloud Storage and Dataflow. Needs SeaweedFS's `weed` on the PATH.
test-deployed: $(CLOUD)/installed
	$(CLOUD)/bin/pytest --quiet tests/deployed --ignore tests/deployed/test_spark.py

# A local Spark, and a standalone master with two workers. Needs Java 17.
test-spark: .venv/installed-dev
	$(BIN)/pytest --quiet --capture tee-sys tests/deployed/test_spark.py

# The exports' data in Prebid.js itself. Needs npm and Chromium.
test-prebid: .venv/installed-dev .tools/prebid/installed
	$(BIN)/pytest --quiet tests/exports/test_prebid_js.py

# The log and address parsers, for FUZZ_SECONDS each. An input that fails is saved under .tools/fuzz.
FUZZ_SECONDS ?= 600
fuzz: .venv/installed-dev
	$(PIP_INSTALL) atheris
	for target in log_lines format_strings page_keys; do \
		$(BIN)/python -m tests.fuzz.$$target -max_total_time=$(FUZZ_SECONDS) || exit; done

# Keeps the pins that still fit setup.py. To move them all, delete requirements.txt after `make test`.
lock: | $(BIN)/uv
	$(BIN)/uv pip compile setup.py --quiet --all-extras --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.txt

clean:
	rm -rf .venv .tools build dist *.egg-info

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "admatch needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/pip
	$(PIP_INSTALL) uv

.venv/installed: setup.py requirements.txt | $(BIN)/pip
	$(PIP_INSTALL) --editable .
	@touch $@

.venv/installed-dev: setup.py requirements.txt | $(BIN)/pip
	$(PIP_INSTALL) --editable '.[dev,neural,onnx]'
	@touch $@ .venv/installed

.tools/prebid/installed:
	mkdir -p $(@D)
	npm install --silent --ignore-scripts --no-audit --no-fund --prefix $(@D) prebid.js@11.36.0 esbuild@0.28.2
	@touch $@

$(CLOUD)/installed: setup.py requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(CLOUD)
	$(BIN)/uv pip install --quiet --python $(CLOUD) --constraint requirements.txt --editable '.[dev,aws,gcp]'
	@touch $@

$(NEWEST)/installed: setup.py requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(NEWEST_PYTHON) $(NEWEST)
	$(BIN)/uv pip install --quiet --python $(NEWEST) --constraint requirements.txt --editable '.[dev,neural,onnx]'
	@touch $@
