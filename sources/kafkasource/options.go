package kafkasource

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/duration"
	"github.com/eddy/eddy/sources/kafkasource/internal/ledger"
)

// An Option changes a source. A mistake in one is reported when the run starts.
type Option struct{ apply func(*settings) error }

type settings struct {
	start       startPoint
	startTime   time.Time
	patterns    []*regexp.Regexp
	stopAtEnd   bool
	byPartition bool
	create      bool

	credit         ledger.Credit
	commitInterval time.Duration
	// A revocation waits for running calls and then for its commit, without polling.
	revokeGrace, revokeCommitLimit time.Duration
	// leaseTerm leaves half a session for the heartbeat before a freeze.
	leaseTerm      time.Duration
	topicsInterval time.Duration
	// uncommitted is true if aborted records are read too.
	uncommitted bool

	pause       *Switch
	onRebalance func(Rebalance)

	retryDelays []time.Duration
	retryName   func(topic string, tier int) string
	springNames bool

	transactionalID string
	// forState is true if the id was derived, because the pipeline has state.
	forState   bool
	cacheBytes int
	cacheDir   string
}

type startPoint uint8

const (
	atEarliest startPoint = iota
	atLatest
	atTime
)

// newSettings takes the id for a source that needs transactions even without ExactlyOnce, or none.
func newSettings(properties driver.Properties, opts []Option, idForState string) (settings, error) {
	millis := func(name string, otherwise time.Duration) time.Duration {
		if ms := properties.Int(name, 0); ms > 0 {
			return time.Duration(ms) * time.Millisecond
		}
		return otherwise
	}
	s := settings{
		credit: ledger.Credit{Records: 50_000, Bytes: 32 << 20}, pause: new(Switch), revokeGrace: 5 * time.Second,
		cacheBytes:     96 << 20,
		topicsInterval: millis("topic.metadata.refresh.interval.ms", 30*time.Second),
		uncommitted:    properties.Is("isolation.level", "read_uncommitted"),
	}
	if properties.StartsAtLatest() {
		s.start = atLatest
	}
	var mistakes []error
	for _, opt := range opts {
		if opt.apply != nil {
			mistakes = append(mistakes, opt.apply(&s))
		}
	}
	if !s.exactlyOnce() && idForState != "" {
		s.transactionalID, s.forState = idForState, true
	}
	if s.commitInterval == 0 && s.exactlyOnce() {
		s.commitInterval = 100 * time.Millisecond
	} else if s.commitInterval == 0 {
		s.commitInterval = time.Second
	}
	s.leaseTerm = millis("session.timeout.ms", 45*time.Second) / 2
	pollLimit := millis("max.poll.interval.ms", 5*time.Minute)
	s.revokeGrace, s.revokeCommitLimit = min(s.revokeGrace, pollLimit/4), min(5*time.Second, pollLimit/4)
	if (s.retryName != nil || s.springNames) && s.retryDelays == nil {
		mistakes = append(mistakes, errors.New("retry topics are named but not declared; add kafkasource.RetryTopics"))
	}
	if s.exactlyOnce() && s.uncommitted {
		mistakes = append(mistakes, errors.New("a source with ExactlyOnce or state cannot read aborted records and offsets; remove isolation.level=read_uncommitted"))
	}
	return s, errors.Join(mistakes...)
}

func (s settings) exactlyOnce() bool { return s.transactionalID != "" }

func option(set func(*settings)) Option { return checkedOption(true, "", set) }

// withUnits also refuses a bare number for a duration.
func (opt Option) withUnits(name string, durations ...time.Duration) Option {
	return Option{func(s *settings) error {
		for _, d := range durations {
			if err := duration.CheckUnit(name, d); err != nil {
				return err
			}
		}
		return opt.apply(s)
	}}
}

func checkedOption(ok bool, otherwise string, set func(*settings)) Option {
	return Option{func(s *settings) error {
		if !ok {
			return errors.New(otherwise)
		}
		set(s)
		return nil
	}}
}

// StartAtEarliest starts a partition that the group has never committed at its
// oldest record. It is the default, unless auto.offset.reset says latest.
func StartAtEarliest() Option { return option(func(s *settings) { s.start = atEarliest }) }

// StartAtLatest starts a partition that the group has never committed at its end,
// as it is when the partition is first assigned. Retry topics are read in full, and
// so are partitions that a topic gains after the group began to read it.
func StartAtLatest() Option { return option(func(s *settings) { s.start = atLatest }) }

// StartAt starts a partition that the group has never committed at its first
// record stamped t or later, or at its end if it has none. To read a topic again
// from t, use a new group. Retry topics and added partitions are read in full, as
// with [StartAtLatest].
func StartAt(t time.Time) Option {
	return checkedOption(t.UnixMilli() >= 0, "StartAt needs a time from 1970 on; use StartAtEarliest to read everything",
		func(s *settings) { s.start, s.startTime = atTime, t })
}

// Matching also reads the topics in whose name pattern finds a match, and looks
// for new ones every 30 s, or every topic.metadata.refresh.interval.ms if that is
// set. It never matches Kafka's internal topics, nor a name that ends as eddy's and
// Spring's retry and dead-letter topics do, or as a replay log does.
func Matching(pattern *regexp.Regexp) Option {
	return checkedOption(pattern != nil, "Matching needs a pattern that is not nil",
		func(s *settings) { s.patterns = append(s.patterns, pattern) })
}

// StopAtEnd ends the source at the end offsets that it sees at start, as a backfill
// wants. Run then returns nil, once the group's other members have committed their
// share too. Records that reach a retry topic during the run are left for the next one.
//
// The end closes all windows, joins and folds. If the members saw different end offsets,
// that is left to the one that reads furthest.
func StopAtEnd() Option { return option(func(s *settings) { s.stopAtEnd = true }) }

// OrderByPartition makes stages take each partition's records one at a time,
// whatever their keys. A record that waits for a retry then holds up its partition.
func OrderByPartition() Option { return option(func(s *settings) { s.byPartition = true }) }

// CreateTopics creates the source's topics and retry topics where they are missing,
// which by default is an error at start. A retry topic gets as many partitions as
// its topic, room for that topic's largest record, the broker's timestamps, and no
// compaction. All else is left to the broker's defaults.
func CreateTopics() Option { return option(func(s *settings) { s.create = true }) }

// Credit bounds the records that are read but not settled, by count and by size.
// The default is 50,000 records and 32 MiB. Half is reserved for the assigned
// partitions in equal shares, and the rest is lent to those that need it. A
// partition that has used its credit is paused until it has given half back, or an
// eighth if the rest is stuck.
//
// A stuck key that holds much of it is set aside, and its records are left in the log.
func Credit(records, bytes int) Option {
	return checkedOption(records > 0 && bytes > 0,
		fmt.Sprintf("a credit of %d records and %d bytes lets nothing through; make both above zero", records, bytes),
		func(s *settings) { s.credit = ledger.Credit{Records: records, Bytes: bytes} })
}

// CommitInterval sets how often settled records are committed, beside the commits
// on revocation and on stop. It bounds the work that a crash repeats. The default
// is 1 s; with [ExactlyOnce], whose outputs show only on commit, it is 100 ms.
func CommitInterval(d time.Duration) Option {
	return checkedOption(d > 0, fmt.Sprintf("a commit interval of %v is too short; make it above zero", d),
		func(s *settings) { s.commitInterval = d }).withUnits("CommitInterval", d)
}

// RevokeGrace sets how long the running calls and accepted writes of a revoked
// partition may take to finish, so that its next owner need not repeat them. The
// group's rebalance waits meanwhile. The default is 5 s, and the limit a quarter
// of max.poll.interval.ms.
func RevokeGrace(d time.Duration) Option {
	return checkedOption(d >= 0, fmt.Sprintf("a revocation grace of %v is negative; use 0 for none", d),
		func(s *settings) { s.revokeGrace = d }).withUnits("RevokeGrace", d)
}

// StateCache bounds the memory that the source's stores take together, and names the directory for
// the rest. The defaults are 96 MiB and, for an empty name, [os.TempDir]. The files there are only a
// cache of the changelog, and go with the process.
func StateCache(bytes int, dir string) Option {
	return checkedOption(bytes >= 1<<20, fmt.Sprintf("a state cache of %d bytes is too small; give it at least 1<<20", bytes),
		func(s *settings) { s.cacheBytes, s.cacheDir = bytes, dir })
}

// A Switch lets the application pause sources; see [PausedBy]. The zero value is
// not paused. It is safe for concurrent use.
type Switch struct{ paused atomic.Bool }

// Pause stops the delivery of records. Those in the pipeline go on, and the source
// stays in its group. The pause holds through rebalances.
func (s *Switch) Pause() { s.paused.Store(true) }

// Resume ends the pause.
func (s *Switch) Resume() { s.paused.Store(false) }

// Paused reports whether the switch is paused.
func (s *Switch) Paused() bool { return s.paused.Load() }

// PausedBy makes the source obey sw, which may serve several sources.
func PausedBy(sw *Switch) Option {
	return checkedOption(sw != nil, "PausedBy needs a Switch that is not nil", func(s *settings) { s.pause = sw })
}

// A TopicPartition names one partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// String returns the name in the form "orders[2]".
func (tp TopicPartition) String() string { return fmt.Sprintf("%s[%d]", tp.Topic, tp.Partition) }

// A Rebalance is a change to the partitions that a source reads.
type Rebalance struct {
	Assigned, Revoked []TopicPartition
	// Lost says that the revoked partitions were gone before they could be committed.
	Lost bool
	_    struct{}
}

// OnRebalance has f called, one call at a time, before the first record of newly
// assigned partitions, and after partitions were given up, as all are on stop.
// Records wait for f, but polling does not. A panic in f stops the run.
func OnRebalance(f func(Rebalance)) Option {
	return checkedOption(f != nil, "OnRebalance needs a function that is not nil", func(s *settings) { s.onRebalance = f })
}

// RetryTopics gives each topic one retry topic for each delay, named
// "<topic>.<group>.retry-<n>" from 0. kafkasink.RetryLater writes to them, and this
// source reads each record when it is due and passes it through the same pipeline.
// It then shows the topic, partition, offset and timestamp of its first delivery.
//
// A record in a retry topic is overtaken by later records with its key. To keep
// key order, retry in place with RetryWithBackoff, however long the backoff.
func RetryTopics(delays ...time.Duration) Option {
	return checkedOption(len(delays) > 0 && slices.Min(delays) > 0, "RetryTopics needs at least one delay, and each above zero",
		func(s *settings) { s.retryDelays = slices.Clone(delays) }).withUnits("RetryTopics", delays...)
}

// RetryTopicNames replaces the names of [RetryTopics]; tier counts from 0.
// Neighbouring tiers with the same delay may share a topic. Groups must not.
func RetryTopicNames(name func(topic string, tier int) string) Option {
	return checkedOption(name != nil, "RetryTopicNames needs a function that is not nil",
		func(s *settings) { s.retryName, s.springNames = name, false })
}

// SpringRetryTopicNames names [RetryTopics] as Spring's @RetryableTopic does by
// default: "<topic>-retry-<delay in ms>", with one topic for a run of equal delays
// at the end, or "<topic>-retry" if that leaves only one. The names hold no group,
// so only one group may use them.
func SpringRetryTopicNames() Option {
	return option(func(s *settings) { s.retryName, s.springNames = nil, true })
}

// ExactlyOnce commits each record in one transaction with what the pipeline's Kafka
// sinks wrote for it, so that a read_committed reader sees its outputs, retry record
// or dead letter exactly once. A record that a failure handler takes contributes
// only what the handler wrote. Effects outside Kafka can still repeat.
//
// Each running copy of a program needs an id of its own, which it should keep across
// restarts. If another starts with the same id, Run returns a [FencedError].
func ExactlyOnce(transactionalID string) Option {
	return checkedOption(strings.TrimSpace(transactionalID) != "" && !strings.ContainsRune(transactionalID, 0),
		`ExactlyOnce needs a transactional id that no other running copy has, such as "billing-" and the host's name`,
		func(s *settings) { s.transactionalID = transactionalID })
}
