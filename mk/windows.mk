.PHONY: test-windows

test-windows: ## Run a window over 5,000,000 records on a new Apache Kafka (needs Java 17, Maven, openssl and 1 GB of disk)
	scripts/kafka.sh run go test -v -count=1 -timeout 15m -tags volume -run FiveMillion $(TESTFLAGS) ./test/windows
