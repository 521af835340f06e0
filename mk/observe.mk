.PHONY: test-observe

test-observe: ## Test the alert rules, and the dashboard on a real Prometheus (needs prometheus)
	promtool check rules --lint-fatal observe/deploy/alerts.yml
	promtool test rules observe/deploy/alerts_test.yml
	go test -race -count=1 -timeout 5m -tags prometheus -run WithPrometheus $(TESTFLAGS) ./examples/observed
