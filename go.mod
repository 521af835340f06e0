module github.com/eddy/eddy

go 1.27.3

require (
	github.com/confluentinc/confluent-kafka-go/v2 v2.16.1
	github.com/sethvargo/go-retry v0.7.0
	golang.org/x/text v0.41.0
	pgregory.net/rapid v1.3.0
)
