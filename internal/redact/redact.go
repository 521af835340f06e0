// Package redact decides which parts of a cluster's settings may be shown, and
// removes the rest from text that the Kafka client wrote.
package redact

import (
	"regexp"
	"slices"
	"strings"
)

// Mask stands in for hidden text.
const Mask = "[redacted]"

var (
	wellFormedName = regexp.MustCompile(`^(\{topic\}\.)?[a-z][a-z0-9_]*(\.[a-z0-9_]+)*$`)
	dottedPrefix   = regexp.MustCompile(`^\s*[a-zA-Z]+(\.[a-zA-Z0-9_]+)+`)
	quantityName   = regexp.MustCompile(`\.(ms|bytes|kbytes|messages|size|seconds)$`)
	quantity       = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
	// A value with "=" in it may be two lines of a file run together.
	plainValue = regexp.MustCompile(`^[\w.,:/\\~ +-]*$`)
	address    = regexp.MustCompile(`^\s*(\w+://)?[\w.:%\[\]-]*\s*$`)
)

// harmless is an allow list, so that a property added to librdkafka is hidden
// until it is known to be safe.
var harmless = strings.Fields(`
	acks allow.auto.create.topics auto.commit.enable auto.offset.reset bootstrap.servers broker.address.family
	check.crcs client.dns.lookup client.id client.rack compression.codec compression.level compression.type debug
	enable.auto.commit enable.auto.offset.store enable.idempotence enable.partition.eof
	enable.ssl.certificate.verification group.id group.instance.id group.protocol group.remote.assignor
	isolation.level log_level max.in.flight max.in.flight.requests.per.connection message.send.max.retries
	metadata.broker.list partition.assignment.strategy partitioner request.required.acks retries
	sasl.kerberos.service.name sasl.mechanism sasl.mechanisms sasl.oauthbearer.method security.protocol
	socket.keepalive.enable socket.nagle.disable ssl.ca.location ssl.certificate.location
	ssl.endpoint.identification.algorithm ssl.key.location ssl.keystore.location transactional.id`)

// WellFormed reports whether name has the shape of a librdkafka property.
func WellFormed(name string) bool { return wellFormedName.MatchString(name) }

// Name returns a property's name as it may be shown. A malformed name can hold
// part of the value, as when its separator was mistyped.
func Name(name string) string {
	prefix := dottedPrefix.FindString(name)
	if WellFormed(name) || prefix == name {
		return name
	}
	return prefix + Mask
}

// Value returns a property's value if it is harmless, and otherwise [Mask].
func Value(name, value string) string {
	if quantityName.MatchString(name) && quantity.MatchString(value) ||
		slices.Contains(harmless, name) && plainValue.MatchString(value) {
		return value
	}
	return Mask
}

// Brokers returns a broker list, or [Mask] if it holds more than addresses, as
// a connection string with a password does.
func Brokers(list string) string {
	for broker := range strings.SplitSeq(list, ",") {
		if !address.MatchString(broker) {
			return Mask
		}
	}
	return list
}
