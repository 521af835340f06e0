package headers

import (
	"slices"
	"strconv"
	"strings"

	"github.com/eddy/eddy/kafka"
)

// A replayed record has these two. Its next dead letter keeps them.
const (
	eddyReplays  = "eddy-replays"
	eddyReplayOf = "eddy-replay-of"
)

// User returns hs without what any framework has noted of failures, retries and replays.
func User(hs []kafka.Header) (user []kafka.Header) {
	for _, h := range hs {
		switch {
		case meanings[h.Key].field != 0, isReplayMark(h), h.Key == springDelivery:
		case strings.HasPrefix(h.Key, "__connect.errors."), strings.HasPrefix(h.Key, "springDeserializerException"):
		default:
			user = append(user, h)
		}
	}
	return user
}

func isReplayMark(h kafka.Header) bool { return h.Key == eddyReplays || h.Key == eddyReplayOf }

// Replays returns how often the record has been replayed. A damaged count reads as 0.
func Replays(hs []kafka.Header) int {
	count := last(hs, eddyReplays)
	if count == nil {
		return 0
	}
	return int(max(decimal(count, 32), 0))
}

// Replay returns the headers for a replay of the dead letter dead: user, then
// first if it is complete, then the count of replays and dead's position.
func Replay(dead kafka.Record, user []kafka.Header, first Origin) []kafka.Header {
	hs := slices.Clone(user)
	if first.Complete() {
		hs = appendOrigins(hs, Plain, []Origin{first})
	}
	return append(hs,
		kafka.Header{Key: eddyReplays, Value: []byte(strconv.Itoa(Replays(dead.Headers) + 1))},
		kafka.Header{Key: eddyReplayOf, Value: []byte(dead.String())},
	)
}
