// Package registry decodes Avro and Protobuf records with the Schema Registry
// deserializers of confluent-kafka-go, and tells a bad record, which is never
// retried, from a registry that cannot answer, which is.
//
// It imports none of those deserializers, so a program builds only the one it uses.
package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"slices"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/rest"

	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/retry"
)

// A Deserializer is one of confluent-kafka-go's, such as an *avrov3.Deserializer or
// a *protobuf.Deserializer. In a stage with several workers it is called concurrently.
type Deserializer interface {
	DeserializeInto(topic string, payload []byte, target any) error
}

// ErrUnavailable is matched by the error of a record whose schema could not be
// fetched, because the registry was unreachable, failing, or refused the login.
var ErrUnavailable = errors.New("the schema registry is unavailable")

// Decode returns a function for flow.Stream.Process that decodes each record's
// value into a T. For Protobuf, T is a pointer to the generated message.
//
// Bytes that cannot be decoded, or that name a schema the registry does not have,
// give a [*kafka.DecodeError] marked [retry.Permanent]. If the registry cannot
// answer, the error matches [ErrUnavailable], and the stage's policy retries it.
// A tombstone is treated as by [kafka.DecodeJSON].
//
// The deserializers take no context, so only their client's timeouts end a call.
func Decode[T any](d Deserializer) func(context.Context, kafka.Record) (T, error) {
	return func(_ context.Context, r kafka.Record) (T, error) {
		if r.Value == nil {
			return kafka.DecodeJSON[T](r)
		}
		return decode[T](d, r.Topic, framed(r, "__value_schema_id", r.Value), false)
	}
}

// DecodeKey is [Decode] for the record's key. d must have been made for keys.
func DecodeKey[T any](d Deserializer) func(context.Context, kafka.Record) (T, error) {
	return func(_ context.Context, r kafka.Record) (T, error) {
		if r.Key == nil {
			return kafka.DecodeJSONKey[T](r)
		}
		return decode[T](d, r.Topic, framed(r, "__key_schema_id", r.Key), true)
	}
}

// framed returns data with its schema id in front, where a producer may have put
// the same bytes in a header instead.
func framed(r kafka.Record, header string, data []byte) []byte {
	if id, _ := r.Header(header); len(id) > 0 {
		return slices.Concat(id, data)
	}
	return data
}

func decode[T any](d Deserializer, topic string, payload []byte, key bool) (T, error) {
	v, err := deserialize[T](d, topic, payload)
	unavailable := fromRegistry(err)
	if endedEarly(err) {
		// Either the payload or an answer was cut short. With a target that nothing
		// can be decoded into, the deserializer gets only as far as its look-ups.
		_, lookUp := deserialize[chan struct{}](d, topic, payload)
		if unavailable = fromRegistry(lookUp) || endedEarly(lookUp); !unavailable {
			v, err = deserialize[T](d, topic, payload)
		}
	}
	switch {
	case err == nil:
		return v, nil
	case unavailable:
		return v, fmt.Errorf("%w: %w", ErrUnavailable, err)
	default:
		return v, retry.Permanent(&kafka.DecodeError{Key: key, Err: err})
	}
}

func deserialize[T any](d Deserializer, topic string, payload []byte) (zero T, err error) {
	var v T
	var target any = &v
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Pointer {
		reflect.ValueOf(&v).Elem().Set(reflect.New(t.Elem()))
		target = v
	}
	_, protobuf := target.(interface{ ProtoMessage() })
	if err := checkFrame(payload, protobuf); err != nil {
		return zero, err
	}
	// The same bytes would panic again, so this must not be retried as a stage's panic is.
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the deserializer panicked: %v", value)
		}
	}()
	if err := d.DeserializeInto(topic, payload, target); err != nil {
		return zero, err
	}
	return v, nil
}

var endedEarly = retry.Is(io.EOF, io.ErrUnexpectedEOF)

// fromRegistry reports whether err says nothing of the record. The errors of bad
// payloads have no types of their own, so it is the others that are recognised.
func fromRegistry(err error) bool {
	const (
		schemaNotFound = 40403
		oauthFailure   = "oauth2: "
		proxysPage     = "invalid character '<' looking for beginning of value" // with status 200
	)
	if answer, ok := errors.AsType[*rest.Error](err); ok {
		return answer.Code != schemaNotFound
	}
	for e := err; e != nil; e = errors.Unwrap(e) {
		if strings.HasPrefix(e.Error(), oauthFailure) || e.Error() == proxysPage {
			return true
		}
	}
	return retry.As[net.Error](err)
}
