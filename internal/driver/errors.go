package driver

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// An Error is a failure of a client, in terms that both clients share.
type Error struct {
	Code Code
	// Dead is true if the client can no longer be used.
	Dead bool
	// Err is the client's own error.
	Err error
}

// Error adds the cause and the fix to the client's text, where they are known.
func (e *Error) Error() string {
	if d, ok := diagnoses[e.Code]; ok {
		return fmt.Sprintf("%s (%v); %s", d.cause, e.Err, d.fix)
	}
	return e.Err.Error()
}

// Unwrap returns the client's own error.
func (e *Error) Unwrap() error { return e.Err }

// A Code is an error code of Kafka's protocol or, below -1, something that the client saw itself.
type Code int16

// Kafka's codes, as far as eddy tells them apart.
const (
	CorruptMessage                     Code = 2
	UnknownTopicOrPartition            Code = 3
	InvalidMessageSize                 Code = 4
	MessageTooLarge                    Code = 10
	OffsetMetadataTooLarge             Code = 12
	CoordinatorLoadInProgress          Code = 14
	CoordinatorNotAvailable            Code = 15
	NotCoordinator                     Code = 16
	InvalidTopic                       Code = 17
	RecordListTooLarge                 Code = 18
	InvalidRequiredAcks                Code = 21
	IllegalGeneration                  Code = 22
	InconsistentGroupProtocol          Code = 23
	InvalidGroupID                     Code = 24
	UnknownMemberID                    Code = 25
	InvalidSessionTimeout              Code = 26
	RebalanceInProgress                Code = 27
	TopicAuthorizationFailed           Code = 29
	GroupAuthorizationFailed           Code = 30
	ClusterAuthorizationFailed         Code = 31
	InvalidTimestamp                   Code = 32
	UnsupportedSASLMechanism           Code = 33
	UnsupportedVersion                 Code = 35
	TopicAlreadyExists                 Code = 36
	InvalidRequest                     Code = 42
	UnsupportedForMessageFormat        Code = 43
	PolicyViolation                    Code = 44
	OutOfOrderSequenceNumber           Code = 45
	InvalidProducerEpoch               Code = 47
	InvalidProducerIDMapping           Code = 49
	TransactionalIDAuthorizationFailed Code = 53
	SASLAuthenticationFailed           Code = 58
	GroupIDNotFound                    Code = 69
	UnsupportedCompressionType         Code = 76
	FencedInstanceID                   Code = 82
	InvalidRecord                      Code = 87
	ProducerFenced                     Code = 90
	FencedMemberEpoch                  Code = 110
	UnreleasedInstanceID               Code = 111
	UnsupportedAssignor                Code = 112
	StaleMemberEpoch                   Code = 113
)

// What a client sees itself.
const (
	Other          Code = -2 - iota
	Unreachable         // no connection could be made
	TLSFailed           // the handshake failed
	HungUp              // the broker closed the connection, or did not answer
	HungUpInLogin       // the same, during SASL
	NoToken             // the source of OAuth tokens failed
	StaleToken          // the broker refused a token that may have run out
	LoginThrottled      // the broker takes no more logins for now
	OutsideLog          // a position is out of range, and auto.offset.reset is error
	Unreadable          // a batch cannot be decompressed, or fails its checksum
)

// Class says what a running pipeline does about an error.
type Class int

const (
	// Transient errors pass with time, and are waited out. A missing topic is
	// one, because it can be created.
	Transient Class = iota
	// RecordSpecific errors reject one record, or the batch it was sent in.
	RecordSpecific
	// Fatal errors stop the run: the client is unusable, or is not allowed to
	// do what it was asked.
	Fatal
)

// Classify returns the class of an error, however it is wrapped. One that is not
// an [*Error] is [Transient].
func Classify(err error) Class {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return Transient
	}
	if e.Dead || IsForbidden(e) {
		return Fatal
	}
	switch e.Code {
	case MessageTooLarge, RecordListTooLarge, InvalidMessageSize, InvalidRecord, InvalidTimestamp,
		CorruptMessage: // older brokers give the last for a null key on a compacted topic
		return RecordSpecific
	case FencedInstanceID, UnreleasedInstanceID, ProducerFenced, SASLAuthenticationFailed, UnsupportedSASLMechanism,
		InvalidTopic, InvalidGroupID, InvalidSessionTimeout, InconsistentGroupProtocol, UnsupportedAssignor,
		InvalidRequiredAcks, UnsupportedVersion, UnsupportedForMessageFormat, UnsupportedCompressionType,
		OutsideLog, Unreadable:
		return Fatal
	default:
		return Transient
	}
}

// HasCode reports whether err wraps an [*Error] with one of the codes.
func HasCode(err error, codes ...Code) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(codes, e.Code)
}

// IsForbidden reports whether the login lacks an ACL for what it was asked to do.
func IsForbidden(err error) bool {
	return HasCode(err, TopicAuthorizationFailed, GroupAuthorizationFailed, ClusterAuthorizationFailed, TransactionalIDAuthorizationFailed)
}

// IsWithheld reports whether a broker will not answer a question, however often it is asked.
func IsWithheld(err error) bool {
	return IsForbidden(err) || HasCode(err, InvalidRequest, PolicyViolation, UnsupportedVersion)
}

// IsTooLarge reports whether a record, or the batch it was sent in, was refused for its size.
func IsTooLarge(err error) bool { return HasCode(err, MessageTooLarge, RecordListTooLarge) }

// IsRebalancing reports whether a commit failed because the group has moved on, or is moving.
func IsRebalancing(err error) bool {
	return HasCode(err, RebalanceInProgress, IllegalGeneration, UnknownMemberID, StaleMemberEpoch, FencedMemberEpoch)
}

// IsHopelessAtStart reports whether a client that has yet to reach a broker should give up
// on err. Later on, the same trouble with TLS or a token is an outage.
func IsHopelessAtStart(err error) bool {
	return Classify(err) == Fatal || HasCode(err, TLSFailed, NoToken, StaleToken)
}

// IsLoginThrottled recognizes Amazon MSK's answer to logins that come too fast, which only
// its text tells from a refusal.
func IsLoginThrottled(refusal string) bool { return strings.Contains(refusal, "Too many connects") }

// ErrNoAnswer is why a cluster cannot be used when the client has seen no error at all.
var ErrNoAnswer = errors.New("the broker is unreachable: no answer came; check Cluster.Brokers, the network, and that Cluster.OAuthToken, if set, returns")

type diagnosis struct{ cause, fix string }

var (
	forbidden     = diagnosis{"not authorized", "grant this login the ACL that it lacks, or use another login"}
	loginRefused  = diagnosis{"the login was refused", "check sasl.mechanisms and the credentials"}
	instanceTaken = diagnosis{"another member has this group.instance.id", "give each process its own"}
)

var diagnoses = map[Code]diagnosis{
	TopicAuthorizationFailed:           forbidden,
	GroupAuthorizationFailed:           forbidden,
	ClusterAuthorizationFailed:         forbidden,
	TransactionalIDAuthorizationFailed: forbidden,
	SASLAuthenticationFailed:           loginRefused,
	UnsupportedSASLMechanism:           loginRefused,
	FencedInstanceID:                   instanceTaken,
	UnreleasedInstanceID:               instanceTaken,

	InconsistentGroupProtocol: {"the group's other members assign partitions in another way", "use their group.protocol and partition.assignment.strategy, or stop them first"},
	InvalidSessionTimeout:     {"the broker refuses this session.timeout.ms", "keep it between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms"},

	Unreachable:    {"the broker is unreachable", "check Cluster.Brokers, that the broker is running, and that its advertised.listeners can be reached from here"},
	TLSFailed:      {"TLS failed", "check that the port speaks TLS, that ssl.ca.location holds the broker's CA, and that its certificate names the host"},
	HungUp:         {"the broker hung up or did not answer", "if that lasts, check that the port is Kafka's, and that security.protocol matches its TLS and SASL settings"},
	HungUpInLogin:  {"the broker hung up during the login", "check sasl.mechanisms and the credentials"},
	NoToken:        {"no OAuth token", "check the token source, and that its tokens have a value and a future expiry"},
	StaleToken:     {"the broker refused an OAuth token that may have run out", "if that lasts, check the identity provider, and that the broker accepts its tokens"},
	LoginThrottled: {"the broker is throttling logins", "if that lasts, start fewer clients at once"},
	OutsideLog:     {"the group's commit lies outside the log", "move the commit, or remove auto.offset.reset=error to read on from the oldest record"},
	Unreadable:     {"a batch of records cannot be read", "repair the log, or move the group's commit past it"},
}
