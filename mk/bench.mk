.PHONY: bench bench-java bench-check

BENCHFLAGS ?=

BENCH_JAVA := $(CACHE)/bench-java-$(firstword $(shell cat bench/java/*.java bench/java/*/*.java bench/java/*/pom.xml | cksum))
BENCH_KAFKA = $(shell sed -n '/<artifactId>kafka_/{n;s/.*<version>\(.*\)<.*/\1/p;}' scripts/kafka/pom.xml)

# With -mod=mod, the module follows the versions in eddy's own go.mod.
bench: bench-java ## Measure eddy beside its peers on a new Apache Kafka; see BENCHFLAGS=-h (needs Linux, a JDK 17, Maven, openssl and 3 GB of disk)
	@go -C bench build -mod=mod -o ../bin/bench .
	@scripts/kafka.sh run bin/bench -java $(BENCH_JAVA) -broker-version 'Apache Kafka $(BENCH_KAFKA)' $(value BENCHFLAGS)

bench-java: $(BENCH_JAVA)/spring $(BENCH_JAVA)/parallel

# Renamed at the end, so that half a build never passes for a whole one.
$(BENCH_JAVA)/%:
	@mvn -B -q -f bench/java/$*/pom.xml \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
		-DincludeScope=runtime -DoutputDirectory=$@.part >&2
	@javac -proc:none -cp '$@.part/*' -d $@.part bench/java/Turn.java bench/java/$*/Peers.java
	@mv $@.part $@

bench-check: $(LINT) ## Vet, lint and test the benchmarks, without a broker or Java (needs Linux)
	go -C bench vet -mod=mod ./...
	cd bench && $(LINT) run ./...
	go -C bench test -race -timeout 5m $(TESTFLAGS) ./...
