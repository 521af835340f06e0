package franz

import (
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// leastFetch still makes progress, as a broker sends its first batch whatever the size.
const leastFetch = 16 << 10

// errUnpackedEnough has the client fetch a batch again later.
var errUnpackedEnough = errors.New("this fetch has been decompressed far enough")

// An unpacker bounds what one fetch decompresses to. The client bounds only its compressed size,
// and decompresses all of it at once. It is safe for concurrent use.
type unpacker struct {
	kgo.Decompressor
	limit int

	mu sync.Mutex
	// unpacked counts from the last response of any broker.
	unpacked int
	// fetchBytes shrinks while responses hold more than is used, so that little is fetched twice.
	fetchBytes int
}

func newUnpacker(limit int) *unpacker {
	return &unpacker{Decompressor: kgo.DefaultDecompressor(), limit: limit, fetchBytes: limit}
}

// OnBrokerRead implements [kgo.HookBrokerRead].
func (u *unpacker) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key != kmsg.Fetch.Int16() {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.unpacked >= u.limit {
		u.fetchBytes = max(u.fetchBytes/2, min(leastFetch, u.limit))
	} else if u.unpacked < u.limit/4 {
		u.fetchBytes = min(2*u.fetchBytes, u.limit)
	}
	u.unpacked = 0
}

// Decompress implements [kgo.Decompressor].
func (u *unpacker) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	u.mu.Lock()
	enough := u.unpacked >= u.limit
	u.mu.Unlock()
	if enough {
		return nil, errUnpackedEnough
	}
	out, err := u.Decompressor.Decompress(src, codec)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.unpacked += len(out)
	return out, err
}

// nextFetch returns how many bytes to ask for, of those that are wanted.
func (u *unpacker) nextFetch(wanted int64) int32 {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.fetchBytes = int(min(int64(u.fetchBytes), wanted))
	return int32(u.fetchBytes)
}
