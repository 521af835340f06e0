package registry

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// checkFrame checks the schema id that starts a payload. The deserializers trust it:
// they take an empty payload for a zero value, panic on a short one, and allocate
// as many Protobuf message indexes as it claims, which can end the process.
func checkFrame(payload []byte, protobuf bool) error {
	const byNumber, byGUID = 0, 1
	var size int
	switch {
	case len(payload) == 0:
		return errors.New("it is empty, so it names no schema")
	case payload[0] == byNumber:
		size = 1 + 4
	case payload[0] == byGUID:
		size = 1 + 16
	default:
		return errors.New("it does not start with a schema id; was it written without a Schema Registry serializer?")
	}
	if len(payload) < size {
		return fmt.Errorf("it has %d bytes, and its schema id alone takes %d", len(payload), size)
	}
	if payload[0] == byNumber && int32(binary.BigEndian.Uint32(payload[1:])) <= 0 {
		return errors.New("its schema id is not above zero")
	}
	if indexes, _ := binary.Varint(payload[size:]); protobuf && indexes > int64(len(payload)-size) {
		return fmt.Errorf("it claims %d message indexes in %d bytes", indexes, len(payload)-size)
	}
	return nil
}
