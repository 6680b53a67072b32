GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := bin/golangci-lint-$(GOLANGCI_LINT_VERSION)
FUZZTIME ?= 10s
FAULTS ?= 10000
FIRST_SEED ?= 1
VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
SHA256SUM = $(or $(shell command -v sha256sum),shasum -a 256)

# The pinned tools for Python and JavaScript live in .ci, where the go command does not look.
VENV := .ci/venv
NODE_MODULES := .ci/node_modules

.PHONY: build dist test test-all simulate servers docs zones lint lint-go lint-python lint-js fuzz bench bench-features bench-peers clean

# Without cgo, as in a release. With it, the state on disk is cached in C's heap, which wastes some memory.
build:
	CGO_ENABLED=0 go build -o bin/gale .

# An archive for each of PLATFORMS, with the manual and the examples.
dist:
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		name=gale_$(VERSION)_$$platform; echo dist/$$name.tar.gz; \
		git ls-files README.md CHANGELOG.md CONTRIBUTING.md docs examples | git checkout-index --stdin --prefix=dist/$$name/; \
		CGO_ENABLED=0 GOOS=$${platform%_*} GOARCH=$${platform#*_} go build -trimpath -o dist/$$name/gale \
			-ldflags '-s -w -X github.com/galestream/gale/internal/version.release=$(VERSION)' .; \
		tar -czf dist/$$name.tar.gz -C dist --owner=0 --group=0 $$name; rm -r dist/$$name; \
	done
	cd dist && $(SHA256SUM) *.tar.gz >checksums.txt

# Vet is left to `make lint`. RACE=1 also builds the nodes and workers that the tests start with the race detector.
# Tests that need Node or pystorm are skipped without them, unless CI is set. `make lint` installs pystorm.
test:
	PATH="$(CURDIR)/$(VENV)/bin:$$PATH" go test $(if $(RACE),-race) -vet=off -timeout 20m ./...

# This adds the tests that need PostgreSQL, Redis, Kafka or a browser, which each start their own on loopback,
# that of the release, and those that plant bugs for the simulation to catch.
test-all: export TEST_ALL = 1
test-all: servers test

# Takes simulated workers through FAULTS faults. The same FIRST_SEED gives the same runs.
simulate:
	GOGC=400 go test ./dataplane -vet=off -count 1 -timeout 1h -v -run 'TestSimulation$$|TestTheSameSeed' -faults $(FAULTS) -first-seed $(FIRST_SEED)

# Installs what is missing: with apt-get, which needs root, and with Maven.
servers:
	@set -e; for script in .ci/servers/*.sh; do bash "$$script"; done

docs:
	go run . components --markdown >docs/components.md

# Takes the time zone database of the installed Go.
zones:
	install -m 644 "$$(go env GOROOT)/lib/time/zoneinfo.zip" topology/value/zoneinfo.zip

lint: lint-go lint-python lint-js

lint-go: $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run ./...

lint-python: $(VENV)/installed
	$(VENV)/bin/ruff check --no-cache
	$(VENV)/bin/ruff format --no-cache --check --exclude '*.md'
	$(VENV)/bin/mypy --config-file .ci/mypy.ini

lint-js: $(NODE_MODULES)/.package-lock.json
	$(NODE_MODULES)/.bin/eslint --config .ci/eslint.config.mjs --max-warnings 0 .
	$(NODE_MODULES)/.bin/tsc --checkJs --project .ci
	$(NODE_MODULES)/.bin/tsc --checkJs --project .ci/tsconfig.ui.json

$(VENV)/installed: .ci/requirements.txt
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

$(NODE_MODULES)/.package-lock.json: .ci/package-lock.json
	cd .ci && npm ci --ignore-scripts --no-audit --no-fund

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv bin/golangci-lint $@

# By default Go may spend a minute on shrinking each new input, and tries no other meanwhile.
fuzz:
	@set -e; grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=: read -r file name; do \
		go test -run '^$$' -fuzz "^$${name#func }$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x "$$(dirname "$$file")"; \
	done

bench: build $(VENV)/installed
	go build -o bin/wordcount ./bench/wordcount
	go build -o bin/keys ./bench/keys
	go run ./bench -gale bin/gale -wordcount bin/wordcount -python $(VENV)/bin/python3 $(BENCH)

# Needs Linux, and the servers of `make servers`. FEATURES='-rows kafka' selects rows.
bench-features: build
	go build -o bin/ ./bench/features
	bin/features $(FEATURES)

# Needs Linux, a JDK from 17 on, and Maven. PEERS='-h' lists the parts.
bench-peers: build
	go build -o bin/ ./bench/wordcount ./bench/tuples ./bench/peers
	bin/peers $(PEERS)

clean:
	rm -rf bin dist $(VENV) $(NODE_MODULES)
