GO ?= go
export CGO_ENABLED := 0
FUZZTIME ?= 5m
# Most tests wait for sockets and timers, so more run at once than there are cores. The linter runs vet.
TESTFLAGS ?= -vet=off -p 4 -parallel 6
RACE ?= ./...
CHAOS_OFFICIAL ?= --seeds 20 --duration 20s --parallel 5
# The linter is built once into the cache folder, so that only Go is needed.
LINTER := $(CURDIR)/.cache/golangci-lint-v2.16.0
PYTHON_LINTERS := $(CURDIR)/.cache/ruff-0.17.9-mypy-2.5.0

.PHONY: build run test test-race lint lint-python lint-node compat fuzz chaos chaos-official bench bench-soak bench-failover dist clean

build:
	$(GO) build -o bin/ ./cmd/...

run: build
	@exec bin/keelmq cluster

test:
	$(GO) test $(TESTFLAGS) ./...

# The race detector needs cgo, and so a C compiler.
test-race:
	CGO_ENABLED=1 $(GO) test -race -vet=off -timeout 20m $(RACE)

# Each package can keep the machine busy, and clients have timeouts that cannot be set, so one runs at a time.
# COMPAT has flags for go test. COMPAT=-short leaves out the run against RocketMQ's proxy, and one long row.
compat:
	cd test && $(GO) test -count=1 -vet=off -p 1 -timeout 25m $(COMPAT) ./...

# Runs each fuzz target in turn. "make test" runs only their seeds.
fuzz:
	@set -e; for file in $$(find . -name fuzz_test.go); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z]*\)(.*/\1/p' $$file); do \
			echo "$$target, for $(FUZZTIME)"; \
			$(GO) test $$(dirname $$file) -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 50x $(FUZZFLAGS); \
		done; \
	done

chaos: build
	bin/keelmq-chaos --seeds 100 --duration 20s --parallel 4

# The harness with official Go and Java consumers. It needs Java 25 and Maven 3.10.
chaos-official: build
	cd test && $(GO) build -o ../bin/keelmq-chaos-official ./chaos && exec ../bin/keelmq-chaos-official $(CHAOS_OFFICIAL)

# BENCH has flags for the rig, such as BENCH='-systems keelmq' or BENCH=-h.
bench:
	cd test && $(GO) build -o .cache/bin/ ./peers && exec .cache/bin/peers $(BENCH)

bench-soak:
	$(MAKE) bench BENCH='-soak 10m $(BENCH)'

bench-failover:
	cd test && $(GO) test ./core -run '^$$' -bench Failover -benchtime 1x

dist:
	packaging/dist.sh

lint: $(LINTER)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	$(GO) build ./... && $(LINTER) run
	cd test && $(GO) build ./... && $(LINTER) run

# The only Python is the tests' drivers for the C++ and the Python client.
lint-python: $(PYTHON_LINTERS)/bin/ruff
	cd test/driver/python && $(PYTHON_LINTERS)/bin/ruff check && $(PYTHON_LINTERS)/bin/ruff format --check && $(PYTHON_LINTERS)/bin/mypy

# The tests' driver for the Node client.
lint-node:
	cd test/driver/grpcnode && npm ci --ignore-scripts --engine-strict --no-audit --no-fund && npm run lint

$(PYTHON_LINTERS)/bin/ruff:
	python3 -m venv $(PYTHON_LINTERS)
	$(PYTHON_LINTERS)/bin/pip install --quiet ruff==0.17.9 mypy==2.5.0

$(LINTER):
	GOBIN=$(CURDIR)/.cache $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0
	mv $(CURDIR)/.cache/golangci-lint $@

clean:
	rm -rf bin dist .cache test/.cache test/driver/grpcnode/node_modules
