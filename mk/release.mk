.PHONY: apicheck dist test-release

APIDIFF_VERSION := v0.0.0-20261211212107-2c960c75c82f
APIDIFF         := $(CACHE)/apidiff-$(APIDIFF_VERSION)-$(GOTOOLCHAIN)/apidiff

VERSION ?= $(shell cat VERSION)

apicheck: $(APIDIFF) ## Fail if the exported API breaks that of the commit BASE (default: the last release)
	scripts/apicheck.sh $(APIDIFF) $(BASE)

$(APIDIFF):
	GOBIN=$(@D) go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)

dist: ## Build dist/eddy, and a source archive of the last commit
	mkdir -p dist
	go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o dist/eddy ./cmd/eddy
	git archive --prefix=eddy/ -o dist/eddy-$(VERSION)-src.tar.gz HEAD

test-release: dist ## Run the README's program against the source archive and a git URL, and install the command
	EDDY_TEST_ARCHIVE=$(CURDIR)/dist/eddy-$(VERSION)-src.tar.gz go test -count=1 -timeout 15m -tags release $(TESTFLAGS) ./test/release
