export CGO_ENABLED = 0

SIZES    = --size M=256 --size N=256 --size K=1024
SUITE    = $(if $(SWEEP),build/sweep-$(SWEEP).csv,bench/cases.csv)
PYTHON  ?= python3
GOOS    ?= $(shell go env GOOS)
GOARCH  ?= $(shell go env GOARCH)
PLATFORM = $(GOOS)-$(GOARCH)

.PHONY: tilec llvm run bindings test test-go test-python test-install lint api-check conformance bench dist wheel clean
.DELETE_ON_ERROR:

tilec:
	go build -o tilec ./cmd/tilec

# Installs LLVM unless one that fits is there.
llvm:
	@scripts/install-llvm

# Builds the example for gfx942, then runs and verifies it on the default device.
run: llvm tilec
	@mkdir -p build
	./tilec build examples/gemm_bquant.tile -o build/gemm_bquant.hsaco
	./tilec run examples/gemm_bquant.tile $(SIZES) --verify

# Builds the C library into the Python package. It needs a C compiler. With -trimpath it shares Go's cache with setup.py.
bindings:
	CGO_ENABLED=1 go build -trimpath -buildmode=c-shared -ldflags=-s -o build/libtilec.so ./bindings/libtilec
	install -m 644 build/libtilec.so bindings/python/tilec/
	rm build/libtilec.h
	cp bindings/libtilec/tilec.h build/

test: test-go test-python

# The tests mostly compile kernels, which makes much short-lived garbage.
test-go: llvm
	GOGC=400 go test -timeout 20m ./...

test-python: llvm bindings
	scripts/python-tools pytest -q

# Installs, packs and cross-compiles the last commit, and uses each result.
test-install: llvm
	scripts/test-install

lint:
	@scripts/lint
	scripts/python-tools ruff format --check -q . ../../bench ../../examples ../../scripts ../../setup.py
	scripts/python-tools ruff check -q . ../../bench ../../examples ../../scripts ../../setup.py
	scripts/python-tools mypy
	scripts/python-tools env -C ../.. mypy

# Compares the exported Go API with the last release's.
api-check:
	@scripts/api-check

# Runs every problem of Composable Kernel's own tests on the emulator.
conformance: llvm
	go test ./tests/ck -count=1 -timeout=0 -all

# Times the peers and then tilec, on the 35 cases or on a sweep: make bench SWEEP=7. See bench/README.md.
# Status 1 is a peer that failed, which leaves the others to compare with.
bench: llvm tilec $(SUITE)
	@mkdir -p build
	set -f; $(PYTHON) -m bench.peers --cases $(SUITE) $(if $(SWEEP),--quick,--no-overheads) $(CASES) >build/peers.jsonl || [ $$? = 1 ]
	set -f; ./tilec bench --suite $(SUITE) --peers build/peers.jsonl $(ARGS) $(CASES)

build/sweep-%.csv: bench/sweep.py
	@mkdir -p build
	$(PYTHON) bench/sweep.py $* >$@

# Packs the command for this platform, or for another: make dist GOOS=darwin GOARCH=arm64
dist:
	rm -rf dist/tilec-$(PLATFORM)
	go build -trimpath -ldflags=-s -o dist/tilec-$(PLATFORM)/ ./cmd/tilec
	cp -R LICENSE README.md bench docs editors examples dist/tilec-$(PLATFORM)/
	tar -C dist -czf dist/tilec-$(PLATFORM).tar.gz tilec-$(PLATFORM)
	rm -rf dist/tilec-$(PLATFORM)

# Makes a wheel in dist/ that holds the library, the command and LLVM.
wheel:
	scripts/make-wheel

clean:
	rm -rf tilec build dist
