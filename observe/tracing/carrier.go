package tracing

import (
	"slices"

	"github.com/eddy/eddy/kafka"
)

// A carrier lets a propagator read and write headers. It never changes the slice that
// it was given, which may be a source record's.
type carrier struct{ headers []kafka.Header }

func (c *carrier) Get(key string) string {
	value, _ := kafka.Record{Headers: c.headers}.Header(key)
	return string(value)
}

// Set replaces the header, so that headers do not grow with each delivery.
func (c *carrier) Set(key, value string) {
	if c.Get(key) == value {
		return
	}
	others := slices.DeleteFunc(slices.Clone(c.headers), func(h kafka.Header) bool { return h.Key == key })
	others = append(others, kafka.Header{Key: key, Value: []byte(value)})
	c.headers = others
}

func (c *carrier) Keys() []string {
	keys := make([]string, len(c.headers))
	for i, h := range c.headers {
		keys[i] = h.Key
	}
	return keys
}
