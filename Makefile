# `make test` installs what it needs and runs every check.

GOLANGCI_VERSION := v2.12.2
PEBBLE_VERSION := v2.10.3
NTFY_VERSION := 2.21.0
FUZZTIME ?= 10s
# What `make image` builds with: docker, podman or buildah.
ENGINE ?= docker

# Programs that setup fetches are kept outside the checkout, so that clones share them.
export TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/dyetrace
export PATH := $(TOOLS)/bin:$(PATH):/usr/sbin:/sbin
# As in releases. The linter, the checks, the tests and other clones then share what they compile.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath
GOLANGCI_HOME := $(TOOLS)/golangci-lint-$(GOLANGCI_VERSION)
GOLANGCI := $(GOLANGCI_HOME)/bin/golangci-lint
PEBBLE := $(TOOLS)/pebble-$(PEBBLE_VERSION)/pebble

.PHONY: test test-full setup setup-monitor vm webkit torrent-clients lint generate check-generated cross dist unit e2e memory
.PHONY: image image-builder http-clients catalogue lab-matrix lab-bench bench soak fuzz
.NOTPARALLEL:

test: setup lint check-generated cross unit e2e

test-full: export DYETRACE_TEST_FULL := 1
test-full: vm webkit torrent-clients http-clients image-builder setup-monitor test memory

setup:
	@$(MAKE) --no-print-directory $(GOLANGCI) $(PEBBLE) & linter=$$!; scripts/setup.sh; installed=$$?; wait $$linter && exit $$installed
	@$(MAKE) --no-print-directory node_modules/.package-lock.json

vm:
	scripts/setup.sh "mmdebstrap mmdebstrap" "e2fsprogs mke2fs" "qemu-system-x86 qemu-system-x86_64"
	scripts/vm-image.sh

webkit:
	scripts/setup.sh "webkit2gtk-driver WebKitWebDriver" "xvfb xvfb-run" "xauth xauth"

torrent-clients:
	scripts/setup.sh "qbittorrent-nox qbittorrent-nox" "transmission-daemon transmission-daemon" "aria2 aria2c"

http-clients:
	scripts/setup.sh "wget wget" "default-jdk-headless javac" "python3-requests /usr/lib/python3/dist-packages/requests" \
		"python3-httpx /usr/lib/python3/dist-packages/httpx" "python3-aiohttp /usr/lib/python3/dist-packages/aiohttp" \
		"libcurl3-gnutls /usr/share/doc/libcurl3-gnutls" "libcurl3-nss /usr/share/doc/libcurl3-nss"

image-builder:
	scripts/setup.sh "buildah buildah"

# Debian 12 has no ntfy. Without micromamba, the test with the real one is skipped.
setup-monitor:
	scripts/setup.sh "tcpdump tcpdump" "docker-compose docker-compose"
	command -v ntfy >/dev/null || ! command -v micromamba >/dev/null || { \
		micromamba create -q -y -p $(TOOLS)/ntfy -c conda-forge --override-channels ntfy=$(NTFY_VERSION) && \
		mkdir -p $(TOOLS)/bin && ln -sf $(TOOLS)/ntfy/bin/ntfy $(TOOLS)/bin/ntfy; }

node_modules/.package-lock.json: package-lock.json
	npm ci --ignore-scripts

# conda-forge has a build. Compiling it takes minutes.
$(GOLANGCI):
	command -v micromamba >/dev/null && \
		micromamba create -q -y -p $(GOLANGCI_HOME) -c conda-forge --override-channels golangci-lint=$(GOLANGCI_VERSION:v%=%) || \
		GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(PEBBLE):
	GOBIN=$(@D) go install github.com/letsencrypt/pebble/v2/cmd/pebble@$(PEBBLE_VERSION)
	mkdir -p $(TOOLS)/bin && ln -sf $@ $(TOOLS)/bin/pebble

lint: node_modules/.package-lock.json $(GOLANGCI)
	@unformatted=$$(gofmt -l bench cmd e2e fingerprint internal packaging web) && test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	go mod tidy -diff
	go vet ./...
	$(GOLANGCI) run --allow-serial-runners
	npm run -s lint
	npm run -s typecheck

generate-typescript = go run ./internal/server/site/typescriptgen $(1)/rules/tables.gen.ts | npm run -s types -- --output $(1)/api/types.gen.ts

generate: node_modules/.package-lock.json
	$(call generate-typescript,web/src)
	rm -rf web/dist
	npm run -s build
	node scripts/brotli.js

check-generated: node_modules/.package-lock.json
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && cp -R web/src "$$fresh/src" && \
	$(call generate-typescript,"$$fresh/src") && npm run -s build -- --outdir="$$fresh/dist" && \
	diff -rq "$$fresh/src" web/src && diff -rq -x '*.br' "$$fresh/dist" web/dist && node scripts/brotli.js --check || \
	 { echo "generated files are stale: run make generate"; exit 1; }

cross:
	for target in linux/amd64 darwin/arm64 windows/amd64; do \
		GOOS=$${target%/*} GOARCH=$${target#*/} go build -o /dev/null ./cmd/dyetrace || exit 1; \
	done

dist: node_modules/.package-lock.json
	rm -rf dist
	scripts/dist.sh dist $(foreach system,linux darwin windows,$(system)/amd64 $(system)/arm64)

image: node_modules/.package-lock.json
	scripts/dist.sh --no-deb dist linux/$$(go env GOARCH)
	$(ENGINE) build --build-arg TARGETARCH=$$(go env GOARCH) --tag dyetrace .

# Without this setting, every program with the race detector sleeps for a second as it exits.
unit: export GORACE += atexit_sleep_ms=0
unit: node_modules/.package-lock.json
	npm test -s
	E2E_REQUIRED=1 CGO_ENABLED=1 go test -race -vet=off -skip='^TestMemoryThroughAnUpdate$$' ./cmd/... ./fingerprint/... ./internal/...

e2e: node_modules/.package-lock.json
	E2E_REQUIRED=1 go test -count=1 -parallel=4 -timeout=80m ./e2e
	E2E_REQUIRED=1 go test -count=1 ./packaging

# It runs alone and without -race, which would change what it measures.
memory:
	DYETRACE_TEST_FULL=1 go test -count=1 -v -run='^TestMemoryThroughAnUpdate$$' ./internal/cli/serve

conda-clients = micromamba create -q -y -c conda-forge --override-channels requests httpx aiohttp wget -p

catalogue: setup webkit http-clients
	$(conda-clients) $(TOOLS)/clients curl nodejs python openjdk deno xh
	$(conda-clients) $(TOOLS)/older-clients openssl=3.2.4 'curl<8.10' nodejs=20 python=3.11 openjdk=17
	E2E_CLIENTS=$(TOOLS)/clients:$(TOOLS)/older-clients E2E_RECORD=1 E2E_REQUIRED=1 DYETRACE_TEST_FULL=1 \
		go test -count=1 -run='^TestRealClientsAreNamed$$' ./e2e

lab-matrix: setup
	E2E_REQUIRED=1 E2E_LAB_MATRIX=$(CURDIR)/docs/performance.md go test -v -count=1 -timeout=2h -run='^TestLabMatrix$$' ./e2e

lab-bench: setup
	E2E_REQUIRED=1 go test -timeout=1h -run='^$$' -bench='^BenchmarkLab' -benchtime=1x ./e2e

bench: setup setup-monitor
	go test -p=1 -timeout=1h -run='^$$' -bench=. -benchtime=1x ./bench ./internal/lab/judge
	E2E_REQUIRED=1 go test -run='^$$' -bench='^Benchmark(ReportPage|VisitCost|Audit|Monitor)$$' -benchtime=1x ./e2e

# ROW and NODES choose a part of it, as in `make soak ROW=one_exit NODES=two`.
soak: setup
	E2E_REQUIRED=1 E2E_SOAK=1 go test -v -count=1 -timeout=40m -run='^TestSoak$$/$(NODES)/$(ROW)' ./e2e

fuzz:
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z0-9]*' fingerprint internal | sed 's|/[^/]*:func | |' | while read -r package target; do \
		echo "$$package $$target"; go test -run='^$$' -fuzz="^$$target\$$" -fuzztime=$(FUZZTIME) -fuzzminimizetime=30x ./$$package || exit 1; \
	done
