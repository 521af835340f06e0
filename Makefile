# Run "make help" for the targets. Those in mk/*.mk are included.

export GOTOOLCHAIN := go1.27.3

CACHE        := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/eddy
LINT_VERSION := v2.15.0
LINT         := $(CACHE)/golangci-lint-$(LINT_VERSION)-$(GOTOOLCHAIN)/golangci-lint

PKGS       ?= ./...
TESTFLAGS  ?=
KAFKA_PORT ?= 9092

TAGS := $(shell sed -n 's/^ *build-tags: \[\(.*\)\]/\1/p' .golangci.yml | tr -d ' ')

# The suites whose dependencies stay out of go.mod. Unless PKGS narrows it, a check covers them too.
TEST_MODULES := $(dir $(wildcard test/*/go.mod))
in_test_modules = $(if $(filter ./...,$(PKGS)),for module in $(TEST_MODULES); do (cd $$module && $(1)) || exit; done)

# Each run has an empty cache. golangci-lint stores what it knows of a method by the method's index, which
# differs between source and export data on a type with generic methods, so a warm run reports wrongly.
run_lint = (cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && GOLANGCI_LINT_CACHE=$$cache $(LINT) run $(1))

# The packages whose tests use a broker, directly or through a package of helpers.
BROKER_PKGS = $(shell GOTOOLCHAIN=$(GOTOOLCHAIN) go list -test -f '{{.ImportPath}} {{join .Deps " "}} ' $(PKGS) \
	| sed -n 's|^\([^ ]*\)\.test .*/internal/testbroker .*|\1|p')

# Those of them that try what a client does, and on only the one that EDDY_TEST_CLIENT names.
CLIENT_PKGS = $(filter $(addprefix %/,sources/kafkasource sinks/kafkasink kafka/deadletter cmd/eddy \
	observe/backlog test/allocations test/exactlyonce test/fromspring test/killers),$(BROKER_PKGS))

ON_KAFKA = scripts/kafka.sh run go test -race -count=1 -timeout 10m $(TESTFLAGS)

.PHONY: help demo test test-kafka test-confluent test-franz kafka kafka-stop check vet fmt fmt-check tags-check tidy tidy-check nocgo-check lint

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: ## Run the orders example on the embedded broker
	go run ./examples/orders

test: ## Run the tests with the race detector (PKGS and TESTFLAGS narrow them)
	go test -race -timeout 10m $(TESTFLAGS) $(PKGS)

test-kafka: test-confluent test-franz ## Run the broker tests with each client on a new Apache Kafka (needs Java 17, Maven and openssl)

test-confluent: ## Run its first half: every broker test, with confluent-kafka-go
	EDDY_TEST_CLIENT=confluent $(ON_KAFKA) $(or $(BROKER_PKGS),$(error no test in $(PKGS) uses a broker))

test-franz: ## Run its second half: the tests that depend on the client, with franz-go
	$(if $(CLIENT_PKGS),EDDY_TEST_CLIENT=franz $(ON_KAFKA) $(CLIENT_PKGS))

kafka: ## Start Apache Kafka in the background on 127.0.0.1:9092, or KAFKA_PORT
	scripts/kafka.sh -p $(KAFKA_PORT) start

kafka-stop: ## Stop it, keeping its data
	scripts/kafka.sh -p $(KAFKA_PORT) stop

check: vet fmt-check tags-check tidy-check nocgo-check lint ## Run every static check

vet: ## Run go vet, with every build tag
	go vet -tags $(TAGS) $(PKGS)
	$(call in_test_modules,go vet ./...)

# The gofmt on PATH may be too old for generic methods.
fmt: ## Format the code
	"$$(go env GOROOT)/bin/gofmt" -l -w .

fmt-check: ## Fail if a file is not formatted
	@files=$$("$$(go env GOROOT)/bin/gofmt" -l .) || exit; \
	if [ -n "$$files" ]; then printf 'Not formatted; run "make fmt":\n%s\n' "$$files"; exit 1; fi

tags-check: ## Fail if a build tag hides a file from vet and lint
	@files=$$(GOOS=linux go list -e -tags $(TAGS) -f '{{range .IgnoredGoFiles}}{{println $$.Dir .}}{{end}}' \
		$$(find . -name '*.go' ! -path './bench/*' $(TEST_MODULES:%=! -path './%*') ! -path '*/testdata/*' -exec dirname {} + | sort -u)) || exit; \
	if [ -n "$$files" ]; then printf 'Add their tags to build-tags in .golangci.yml:\n%s\n' "$$files"; exit 1; fi

tidy: ## Tidy go.mod and go.sum in every module
	for module in . bench $(TEST_MODULES); do go -C $$module mod tidy || exit; done

tidy-check: ## Fail if go.mod or go.sum is not tidy
	go mod tidy -diff
	$(call in_test_modules,go mod tidy -diff)

nocgo-check: ## Fail if a package does not build without cgo
	CGO_ENABLED=0 go build $(PKGS)

lint: $(LINT) ## Run golangci-lint, building it the first time
	$(call run_lint,$(PKGS))
	$(call in_test_modules,$(call run_lint,./...))

# Built here because it can parse only the Go version that compiled it.
$(LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

-include mk/*.mk
