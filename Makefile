PYTHON ?= python3
BUILDER ?= docker
VERSION := $(shell sed -n 's/^VERSION = "\(.*\)"/\1/p' controller/version.py)
IMAGE ?= tiphys:$(VERSION)
PLATFORMS ?=
CLUSTERS ?= 2
SEEDS ?= 10000
BIN := .venv/bin
EXECUTOR := build/executor/usr/local/bin/tiphys-exec
STRIP_LOCK := const kept = (key, value) => (["resolved", "funding", "deprecated"].includes(key) ? undefined : value); \
	fs.writeFileSync("package-lock.json", JSON.stringify(require("./package-lock.json"), kept, 2) + "\n")

.PHONY: demo test coverage playwright test-browser test-cluster soak lint lint-python lint-web lock-web lint-workflows manifests image executor dev-cluster dev-cluster-down

# Runs a workflow as local processes, then tells its story again from the log alone.
demo: export TIPHYS_LOG := build/demo.db
demo: .venv
	@mkdir -p build && rm -f $(TIPHYS_LOG) $(TIPHYS_LOG)-*
	$(BIN)/tiphys run examples/retry-and-hook.yaml
	$(BIN)/tiphys replay retry-and-hook

# Needs the server programs of PostgreSQL and MariaDB, but no root, no cluster and no browser.
test: .venv
	$(BIN)/pytest --numprocesses auto

# The same tests, with branch coverage. It does not count what runs in the processes that tests start.
coverage: .venv
	$(BIN)/pytest --numprocesses auto --cov --cov-report term --cov-report html:build/coverage

# It is large, so only the targets that need it install it.
playwright: .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt playwright >&2

# Needs `chromium` on the PATH.
test-browser: playwright
	$(BIN)/pytest tests/browser

# Needs root, Debian, micromamba and `chromium`: see tests/harness/README.md. The tests mostly wait, so several clusters share them.
test-cluster: playwright
	$(BIN)/pytest tests/cluster --numprocesses $(CLUSTERS) --dist worksteal

# The fault simulator, for much longer than `make test` runs it.
soak: .venv
	$(BIN)/python -m tests.simulation --planted
	$(BIN)/python -m tests.simulation --count $(SEEDS)

lint: lint-python lint-web

lint-python: .venv
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# ESLint and TypeScript's checker, over the front end. Needs Node.js 18.18 or later, and npm.
lint-web: node_modules/.package-lock.json
	npm run --silent lint

node_modules/.package-lock.json: package.json package-lock.json
	@command -v npm >/dev/null || { echo "The front end's linters need Node.js and npm. Or run: make lint-python" >&2; exit 1; }
	@npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2

# After a change to package.json. The lock file holds versions and hashes, and no addresses.
lock-web:
	npm install --package-lock-only --ignore-scripts --no-audit --no-fund
	node --input-type=commonjs -e '$(STRIP_LOCK)'

# Needs micromamba, the first time.
lint-workflows: build/actionlint/bin/actionlint
	$< .github/workflows/*.yaml

build/actionlint/bin/actionlint:
	micromamba create --quiet --yes --prefix $(CURDIR)/build/actionlint --override-channels --channel conda-forge actionlint

# Needs `helm` on the PATH.
manifests:
	deploy/render.sh

# BUILDER may also be podman or buildah. PLATFORMS may be linux/amd64, linux/arm64, or both with a comma between.
image:
	$(BUILDER) build $(PLATFORMS:%=--platform %) --file deploy/Dockerfile --tag $(IMAGE) .

# The static wrapper, under build/executor at the path that it has in the image.
executor: $(EXECUTOR)

$(EXECUTOR): $(wildcard controller/executor/wrapper/*.[ch])
	umask 022 && mkdir -p $(@D) && $(CC) -std=c11 -Os -static -s -Wall -Wextra -o $@ $(filter %.c,$^)

# Leaves a cluster running, with the CRDs and our image. NO_NODE=1 leaves the node out, for benchmarks.
dev-cluster: .venv
	@$(BIN)/python -m tests.harness up $(if $(filter-out 0,$(NO_NODE)),--no-node)

dev-cluster-down: .venv
	@$(BIN)/python -m tests.harness down

# A stamp stands for the folder, which an install that failed half way would also leave behind.
.PHONY: .venv
.venv: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Tiphys needs Python 3.11 or later. Name one, as in: make PYTHON=python3.11" >&2; exit 1; }
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv >&2
	@echo "Installing into .venv" >&2
	@$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]' >&2
	@touch $@
