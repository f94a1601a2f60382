# Tools that a target needs are installed in CACHE, outside the checkout.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tenon
export PATH := $(CACHE)/bin:$(CACHE)/python/bin:$(PATH)
export TENON_TEST_LIBRARIES := $(CACHE)/libraries

CONTROLLER_GEN := $(CACHE)/controller-gen/v0.23.0/controller-gen
CONDA_LINTERS := golangci-lint=2.12.2 actionlint=1.7.12 ruff=0.16.9 mypy=2.3.0 shellcheck=0.11.0 flask
CONDA := $(CACHE)/linters/$(firstword $(shell echo $(CONDA_LINTERS) | cksum))/bin
NODE_MODULES := $(CACHE)/js/$(firstword $(shell cksum hack/js/package-lock.json))/node_modules

CRDS := internal/apiserver/crds
# The chart has a copy: Go embeds no link, and Flux follows none.
CHART_CRDS := charts/tenon/files/crds
sources = $(shell git ls-files --cached --others --exclude-standard -- $(1) ':!:*/testdata/*' ':!:*/third_party/*')

.DELETE_ON_ERROR:
.PHONY: help build images dist sdks generate-sdks vulncheck check fuzz test test-tools ci-tools cgroup2-test stories starters soak bench generate record-release lint lint-go lint-js lint-python lint-shell lint-workflows

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the programs into bin/
	go build -o bin/ ./cmd/...

VERSION ?= $(shell sed -n 's/^appVersion: //p' charts/tenon/Chart.yaml)

# IMAGES has more arguments: go run ./build/images --help
images: ## Build all images, and push them to REGISTRY
	go run ./build/images --registry=$(REGISTRY) --tag=$(VERSION) $(IMAGES)

# Quicker: make dist PLATFORMS=linux/amd64
dist: ## Make the archives, the chart, the SDKs and the checksums of VERSION in dist/ (needs Helm)
	hack/test-tools $(CACHE) sdks
	LIBRARIES=$(TENON_TEST_LIBRARIES) build/dist $(VERSION) $(PLATFORMS)

sdks: ## Pack only the SDKs, in dist/
	hack/test-tools $(CACHE) sdks
	build/sdks $(VERSION) dist $(TENON_TEST_LIBRARIES)

vulncheck: ## Look for known vulnerabilities in what the programs call
	go run golang.org/x/vuln/cmd/govulncheck@latest ./cmd/...

UNIT_TESTS = $(shell go list ./... | grep -Ev '/test(/story)?$$')

check: lint-go test-tools ## Run Go's linters and the unit tests
	hack/go-test unit -race $(UNIT_TESTS)

# The end-to-end tests run a program that Go's test cache knows nothing of, hence -count=1.
test: test-tools ## Run the unit tests, the end-to-end tests and four stories, with the race detector
	hack/go-test unit -race $(UNIT_TESTS)
	go build -buildvcs=false -o bin/ ./cmd/tenon
	go build -buildvcs=false -race -o bin/race/ ./cmd/tenon
	hack/go-test e2e -race -count=1 -timeout=45m ./test ./test/story
	@echo "The tests on a Kubernetes cluster are left to .ci/run, or 'make cluster-test'."

# Other tests: make cgroup2-test RUN=TestStandaloneStrictBounds
cgroup2-test: build test-tools ## Run the walls' tests under cgroup v2, in QEMU (needs root, Debian and qemu-system-x86)
	go test -c -tags=cgroup2 -o bin/e2e.test ./test
	go test -c -o bin/cgroup.test ./internal/executor/backend/process/cgroup
	hack/cgroup2-test $(CACHE) '$(RUN)'

# One story again: make stories SEED=1234 STORIES=1
SEED ?= 0
STORIES ?= 200
stories: build test-tools ## Tell STORIES stories of the whole product, with new seeds
	TENON_BINARY=$(CURDIR)/bin/tenon go test -count=1 -timeout=3h ./test/story -seed=$(SEED) -stories=$(STORIES)

# Some generators need a newer Node than the rest of the tests.
starters: build ci-tools ## Deploy every framework's starter, and load it in a browser (needs root)
	PATH=$(CACHE)/node24/bin:$$PATH TENON_BINARY=$(CURDIR)/bin/tenon go test -count=1 -parallel=2 -timeout=30m ./test -run Starters -all-starters

# Smaller: make soak SOAK='-cycles=50 -tenants=500 -rest=5s -flood=5s'
soak: build test-tools stories starters cluster-test-all cluster-stories ## Tell new stories, and measure churn, idle tenants and a flood against their targets
	TENON_BINARY=$(CURDIR)/bin/tenon go test -C test/soak -v -parallel=1 -timeout=2h -soak $(SOAK)

# Needs wrk, nginx and Caddy, and for first calls -modules; see docs/performance.md. Shorter: make bench BENCH='-rounds=1 -turn=1s'
bench: build ci-tools ## Measure speed against nginx and Node, and draw the chart
	hack/test-tools $(CACHE) bench
	TENON_BINARY=$(CURDIR)/bin/tenon go test -C test/bench -v -parallel=1 -timeout=1h -run-bench -chart=$(CURDIR)/bin/performance.svg $(BENCH)
	go test -run='^$$' -bench=. -benchmem -count=5 ./internal/router/route ./internal/router/proxy
	for round in 1 2 3 4 5 6 7; do go test -run='^$$' -bench=. -benchmem -benchtime=3s ./internal/server || exit; done

FUZZ ?= 2m
fuzz: ## Run each fuzzer for FUZZ; the tests run only their seeds
	grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' internal | while IFS=': ' read -r file _ name; do \
		go test "./$${file%/*}" -run='^$$' -fuzz="^$$name\$$" -fuzztime=$(FUZZ) || exit; done

test-tools:
	@hack/test-tools $(CACHE)

ci-tools: ## Install the brokers, the browser and the other servers that CI tests with (needs root and micromamba)
	@hack/test-tools $(CACHE) ci

generate: $(CONTROLLER_GEN) ## Make the CRDs and deep copies from api/, the references of the commands and the API, and the SDKs
	rm -f $(CRDS)/*.yaml $(CHART_CRDS)/*.yaml
	$(CONTROLLER_GEN) object crd paths=./api/... output:crd:dir=$(CRDS)
	cp $(CRDS)/*.yaml $(CHART_CRDS)
	TENON_DATA_DIR='~/.local/share/tenon' go run ./cmd/tenon reference >docs/reference/cli.md
	go run ./hack/apidocs docs/reference
	go test -count=1 ./internal/tenant -run TableOfLimits -write
	$(MAKE) generate-sdks

generate-sdks: $(NODE_MODULES)
	node hack/sdk/generate.mjs docs/reference/openapi.json $</.bin/openapi-typescript

record-release: test-tools ## Add HEAD, or COMMIT, to the releases that every later one must stay compatible with
	hack/record-docs $(or $(COMMIT),HEAD)
	hack/record-data-dir $(or $(COMMIT),HEAD)

lint: lint-go lint-js lint-python lint-shell lint-workflows ## Run the linters and type checkers (needs micromamba)

# The linter's cache remembers findings by their paths, so a cache that two checkouts share reports the other's files.
lint-go: $(CONDA)
	GOLANGCI_LINT_CACHE=$(CACHE)/findings/$(firstword $(shell pwd | cksum)) $</golangci-lint run

lint-js: $(NODE_MODULES)
	NODE_PATH=$< $</.bin/eslint --config hack/js/eslint.config.cjs $(call sources,'*.js' '*.cjs' '*.mjs' 'sdk/*.ts')
	$</.bin/tsc --allowJs --checkJs --noEmit --strict --skipLibCheck --module nodenext --target es2023 \
		--typeRoots $</@types --types node $(call sources,'*.js' '*.cjs' '*.mjs' ':!:hack/js' ':!:examples/platform')
	$</.bin/tsc --noEmit --typeRoots $</@types --project sdk/typescript
	$</.bin/tsc --noEmit --typeRoots $</@types --project examples/platform/jsconfig.json

# Outside the SDK, each file is a program of its own, and several may have one name.
lint-python: $(CONDA)
	$</ruff check
	$</ruff format --check
	$</mypy --strict sdk/python/tenon_sdk
	for file in $(call sources,'*.py' ':!:sdk'); do $</mypy --strict $$file || exit; done

lint-shell: $(CONDA)
	@echo shellcheck
	@$</shellcheck $$(awk 'FNR == 1 && /^#!.*[ \/](ba)?sh$$/ { print FILENAME } { nextfile }' $(call sources,. ':!:charts'))

lint-workflows: $(CONDA)
	$</actionlint -shellcheck=$</shellcheck

$(CONTROLLER_GEN):
	GOBIN=$(@D) go install sigs.k8s.io/controller-tools/cmd/controller-gen@$(notdir $(@D))

$(CONDA):
	micromamba create -q -y -p $(@D) -c conda-forge $(CONDA_LINTERS)

$(NODE_MODULES):
	mkdir -p $(@D)
	cp hack/js/package*.json $(@D)
	npm ci --prefix $(@D)

-include cluster.mk
