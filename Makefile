GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := bin/golangci-lint-$(GOLANGCI_LINT_VERSION)
FUZZTIME ?= 10s

.PHONY: build test lint fuzz bench clean

build:
	go build -o bin/gale .

# RACE=1 also builds the nodes and workers that the tests start with the race detector.
test:
	go test $(if $(RACE),-race) -timeout 15m ./...

lint: $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run ./...

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv bin/golangci-lint $@

fuzz:
	@set -e; grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=: read -r file name; do \
		go test -run '^$$' -fuzz "^$${name#func }$$" -fuzztime $(FUZZTIME) "$$(dirname "$$file")"; \
	done

bench: build
	go build -o bin/wordcount ./bench/wordcount
	go run ./bench -gale bin/gale -wordcount bin/wordcount $(BENCH)

clean:
	rm -rf bin
