export CGO_ENABLED = 0

SIZES    = --size M=256 --size N=256 --size K=1024
SUITE    = ../shared/bench/cases.csv
GOOS    ?= $(shell go env GOOS)
GOARCH  ?= $(shell go env GOARCH)
PLATFORM = $(GOOS)-$(GOARCH)

.PHONY: tilec llvm run test lint conformance bench dist clean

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

test: llvm
	go test ./...

lint:
	@scripts/lint

# Runs every problem of Composable Kernel's own tests on the emulator.
conformance: llvm
	go test ./tests/ck -count=1 -timeout=0 -all

# Times the suite on the default device: make bench ARGS="--peers peers.jsonl 'block_*'"
bench: llvm tilec
	./tilec bench --suite $(SUITE) $(ARGS)

# Packs the command for this platform, or for another: make dist GOOS=darwin GOARCH=arm64
dist:
	rm -rf dist/tilec-$(PLATFORM)
	go build -trimpath -ldflags=-s -o dist/tilec-$(PLATFORM)/ ./cmd/tilec
	cp -R LICENSE README.md docs examples dist/tilec-$(PLATFORM)/
	tar -C dist -czf dist/tilec-$(PLATFORM).tar.gz tilec-$(PLATFORM)
	rm -rf dist/tilec-$(PLATFORM)

clean:
	rm -rf tilec build dist
