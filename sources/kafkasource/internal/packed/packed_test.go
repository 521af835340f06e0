package packed

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
)

func checkRoundTrip(t *testing.T, want kafka.Record) {
	t.Helper()
	p := New(&want)
	testkit.Equal(t, "length", len(p), Size(&want))
	var got kafka.Record
	if p.Unpack(&got); !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestNullAndEmptyStayApart(t *testing.T) {
	fields := [][]byte{nil, {}, []byte("x")}
	for _, key := range fields {
		for _, value := range fields {
			checkRoundTrip(t, kafka.Record{Key: key, Value: value})
			checkRoundTrip(t, kafka.Record{Key: key, Headers: []kafka.Header{{Value: value}, {Key: "a", Value: key}, {Key: "a"}}})
		}
	}
}

func TestLengthsAroundEachSizeOfNumber(t *testing.T) {
	for _, n := range []int{126, 127, 128, 16382, 16383, 16384} {
		long := bytes.Repeat([]byte("x"), n)
		checkRoundTrip(t, kafka.Record{Key: long, Value: long, Headers: []kafka.Header{{Key: string(long), Value: long}}})
		checkRoundTrip(t, kafka.Record{Headers: make([]kafka.Header, n)})
	}
}

func TestAppendingToAFieldLeavesTheNextAlone(t *testing.T) {
	want := kafka.Record{Key: []byte("key"), Value: []byte("value"), Headers: []kafka.Header{{Key: "h", Value: []byte("1")}, {Key: "i"}}}
	p := New(&want)
	var first, second kafka.Record
	p.Unpack(&first)
	for _, field := range [][]byte{first.Key, first.Value, first.Headers[0].Value} {
		_ = append(field, "!!"...)
	}
	if p.Unpack(&second); !reflect.DeepEqual(second, want) {
		t.Errorf("got %#v, want %#v", second, want)
	}
}

func FuzzARecordComesBackWhole(f *testing.F) {
	f.Add(int64(1)<<62, int64(1_700_000_000_123), true, []byte("key"), []byte("value"), "traceparent,,\xff")
	f.Add(int64(0), int64(0), false, []byte{}, []byte{}, "")
	f.Add(int64(7), int64(-2), false, []byte{0}, []byte{0x80}, "a")
	f.Fuzz(func(t *testing.T, offset, millis int64, appended bool, key, value []byte, names string) {
		r := kafka.Record{Offset: offset, Key: key, Value: value, TimestampType: kafka.CreateTime}
		if at := time.UnixMilli(millis); !at.IsZero() {
			r.Timestamp = at
		}
		if appended {
			r.TimestampType = kafka.LogAppendTime
		}
		for name := range strings.SplitSeq(names, ",") {
			r.Headers = append(r.Headers, kafka.Header{Key: name, Value: key})
		}
		checkRoundTrip(t, r)
	})
}
