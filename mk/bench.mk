.PHONY: bench bench-java bench-release bench-check

BENCHFLAGS ?=
# The commit that runs as the peer "eddy's release".
BENCH_RELEASE ?= 5384099

BENCH_JAVA := $(CACHE)/bench-java-$(firstword $(shell cat bench/java/*.java bench/java/*/*.java bench/java/*/pom.xml | cksum))
BENCH_KAFKA = $(shell sed -n 's|.*<kafka.version>\(.*\)<.*|\1|p' scripts/kafka/pom.xml)

# With -mod=mod, the module follows the versions in eddy's own go.mod.
bench: bench-java bench-release ## Measure eddy beside its peers on a new Apache Kafka; see BENCHFLAGS=-h (needs Linux, a JDK 17, Maven, openssl and 10 GB of disk)
	@go -C bench build -mod=mod -o ../bin/bench .
	@scripts/kafka.sh run bin/bench -java $(BENCH_JAVA) -release bin/bench-release -broker-version 'Apache Kafka $(BENCH_KAFKA)' $(value BENCHFLAGS)

# Today's programs on the release's library, so that only the library differs.
bench-release: source = $(CACHE)/bench-release-$(shell git rev-parse --short '$(BENCH_RELEASE)^{commit}')
bench-release:
	@git rev-parse --quiet --verify '$(BENCH_RELEASE)^{commit}' >/dev/null || { echo 'This clone lacks $(BENCH_RELEASE); fetch it, or set BENCH_RELEASE' >&2; exit 1; }
	@mkdir -p $(source) && git archive '$(BENCH_RELEASE)' | tar -x -C $(source)
	@cp bench/go.mod $(source)/peer.mod && cp bench/go.sum $(source)/peer.sum
	@go mod edit -replace "$$(go list -m)=$(source)" $(source)/peer.mod
	@go -C bench build -tags released -mod=mod -modfile $(source)/peer.mod -o ../bin/bench-release .

bench-java: $(BENCH_JAVA)/spring $(BENCH_JAVA)/parallel $(BENCH_JAVA)/streams

# Renamed at the end, so that half a build never passes for a whole one.
$(BENCH_JAVA)/%:
	@mvn -B -q -f bench/java/$*/pom.xml \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
		-DincludeScope=runtime -DoutputDirectory=$@.part >&2
	@javac -proc:none -cp '$@.part/*' -d $@.part bench/java/Turn.java bench/java/$*/Peers.java
	@mv $@.part $@

bench-check: $(LINT) ## Vet, lint and test the benchmarks, without a broker or Java (needs Linux)
	go -C bench vet -mod=mod ./...
	cd bench && $(call run_lint,./...)
	go -C bench test -race -timeout 5m $(TESTFLAGS) ./...
