# Packages whose tests run under the race detector: all but the end-to-end
# suites, which spend their time in other processes.
RACE = $(shell go list ./... | grep -v '^millrace/test/')
W ?= .
GOLANGCI_LINT ?= golangci-lint

.PHONY: build test lint bench

build:
	CGO_ENABLED=0 go build -trimpath -o bin/millrace ./cmd/millrace

test:
	@export MILLRACE_TEST_SKIPS=$$(mktemp); status=0; \
	go test -count=1 -timeout=15m -race $(RACE) || status=1; \
	go test -count=1 -timeout=15m -p=1 ./test/... || status=1; \
	if [ -s "$$MILLRACE_TEST_SKIPS" ]; then \
		echo; echo "Tests were skipped in these suites:"; \
		sort -u "$$MILLRACE_TEST_SKIPS" | sed 's|^$(CURDIR)/|  |'; \
	fi; \
	rm -f "$$MILLRACE_TEST_SKIPS"; exit $$status

lint:
	$(GOLANGCI_LINT) run ./...
	go vet ./...

# make bench W=W1 ARGS='-scale=0.1 -peers=false'
bench:
	go test ./test/bench -run='^$$' -bench='$(W)' -benchtime=1x -timeout=1h -v $(ARGS)
