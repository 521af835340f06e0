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

// MarkedElsewhere reports whether a record's mark for group was made for a topic other
// than topic, and so was copied along by a consumer that passes headers on to its output.
func MarkedElsewhere(hs []kafka.Header, group, topic string) bool {
	failed := slices.DeleteFunc(origins(hs), func(o Origin) bool { return o.Group != group || !o.Complete() })
	return len(failed) > 0 && !slices.ContainsFunc(failed, func(o Origin) bool { return o.Topic == topic })
}

// isFreshReplay reports whether hs are those of a replay that has not failed since.
func isFreshReplay(hs []kafka.Header) bool {
	return slices.ContainsFunc(hs, isReplayMark) && !slices.ContainsFunc(hs, func(h kafka.Header) bool { return meanings[h.Key].field.isError() })
}
