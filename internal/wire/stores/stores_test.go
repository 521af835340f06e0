package stores

import (
	"bytes"
	"errors"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/eddy/eddy/internal/keyed"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka"
)

var (
	origin = kafka.Record{
		Topic: "orders", Partition: 2, Offset: 42, Key: []byte("k"), Value: []byte(`{"id":7}`),
		Headers:   []kafka.Header{{Key: "null"}, {Key: "empty", Value: []byte{}}},
		Timestamp: time.UnixMilli(1700000000000), TimestampType: kafka.CreateTime, Delivery: 2, EarlierAttempts: 3,
	}
	rows = map[string]keyed.Row{
		"row":         {Value: []byte(`{"n":1}`), Written: 1700000000000},
		"row, empty":  {Value: []byte{}, Written: 1700000000000, WakeAt: 1700000060000},
		"row, absent": {WakeAt: 1700000060000},
	}
	shuffles = map[string]Shuffled{
		"shuffled":           {Element: []byte("7"), Origin: &origin},
		"shuffled, bare":     {Element: []byte("7"), Origin: &kafka.Record{Topic: "t"}},
		"shuffled, a result": {Element: []byte("7")},
		"shuffled, extra":    {Element: []byte("7"), Extra: true},
		"shuffled, in time":  {Element: []byte("7"), Origin: &origin, Stamp: keyed.Stamp{Time: 1700000000e9, Closed: keyed.Never, Settled: keyed.Never}},
		"shuffled, migrated": {Element: []byte("7"), Stamp: keyed.Stamp{Time: -5, Closed: 9, Settled: 1700000000e9}},
		"shuffled, clocks":   {Clocks: clocks.Of},
	}
	clocks = Clocks{
		Watermark: -5, Of: []Clock{{"a", 0, 7, 7, 1700000060e3}, {"a", 1, 1700000000e9, keyed.Never, 1700000000e3}, {"b", 0, keyed.Never, keyed.Never, 0}},
		Ahead: []Clock{{"a", 0, 8, 8, 1700000061e3}}, AheadAt: 12,
	}
	parcels = map[string]keyed.Parcel{
		"progress, called":   {Kind: keyed.Called, Store: "sums", Data: []byte(`["a b"]`)},
		"progress, uncalled": {Kind: keyed.Uncalled, Store: "sums", Data: []byte("7")},
		"progress, brief":    {Kind: keyed.Called, Store: "sums", Data: []byte{}},
	}
	manifest = Manifest{
		Version: 1, Store: "sums", KeyType: "string", Shape: "scan", Partitions: 6, Source: "orders", Secret: []byte("not-a-real-secret"),
		TopicIDs: map[string]string{"g.sums.eddy-changelog": "0102030405060708090a0b0c0d0e0f10"},
	}
)

func secretOf(store string) []byte { return map[string][]byte{"sums": manifest.Secret}[store] }

func withHeader(r kafka.Record, value []byte) *kafka.Record {
	r.Headers = []kafka.Header{{Key: ProgressHeader, Value: value}}
	return &r
}

func encodeAll() map[string][]byte {
	all := map[string][]byte{"manifest": manifest.Record().Value, "manifest key": manifest.Record().Key, "clocks": clocks.Encode()}
	for name, row := range rows {
		all[name] = EncodeRow(row)
	}
	for name, s := range shuffles {
		all[name] = s.Encode()
	}
	for name, p := range parcels {
		all[name] = EncodeProgress(p, manifest.Secret, &origin).Value
	}
	return all
}

// The golden file is what released versions have written. Never change it.
func TestVersion1IsWrittenAndReadAsInTheGoldenFile(t *testing.T) {
	golden := testkit.Golden[map[string][]byte](t, "v1.json")
	testkit.Equal(t, "written", encodeAll(), golden)
	for name, want := range rows {
		got, err := DecodeRow(golden[name])
		testkit.Must(t, err)
		testkit.Equal(t, name, got, want)
	}
	for name, want := range shuffles {
		got, err := DecodeShuffled(golden[name])
		testkit.Must(t, err)
		testkit.Equal(t, name, got, want)
	}
	for name, want := range parcels {
		got, _, err := DecodeProgress(withHeader(origin, golden[name]), secretOf)
		testkit.Must(t, err)
		testkit.Equal(t, name, got, want)
	}
	got, err := DecodeManifest(golden["manifest"])
	testkit.Must(t, err)
	testkit.Equal(t, "manifest", got, manifest)
	merged, err := DecodeClocks(golden["clocks"])
	testkit.Must(t, err)
	testkit.Equal(t, "clocks", merged, clocks)
}

func TestALaterVersionIsRefusedWithTheRemedy(t *testing.T) {
	_, row := DecodeRow([]byte{2})
	_, shuffled := DecodeShuffled([]byte{2})
	_, m := DecodeManifest([]byte(`{"version":2,"store":[]}`))
	_, _, progress := DecodeProgress(withHeader(origin, []byte("2 sums")), secretOf)
	for _, err := range []error{row, shuffled, m, progress} {
		testkit.ErrorSays(t, err, "version 2", "upgrade eddy")
	}
}

func TestProgressCountsOnlyForItsOwnStoreAndRecord(t *testing.T) {
	header := EncodeProgress(parcels["progress, called"], manifest.Secret, &origin).Value
	repaired, rekeyed := origin, origin
	repaired.Value, rekeyed.Key = []byte(`{"id":8}`), nil
	for name, r := range map[string]*kafka.Record{
		"no header":     &origin,
		"repaired":      withHeader(repaired, header),
		"another key":   withHeader(rekeyed, header),
		"other results": withHeader(origin, bytes.Replace(header, []byte("a b"), []byte("a c"), 1)),
		"another kind":  withHeader(origin, bytes.Replace(header, []byte("results"), []byte("element"), 1)),
		"another store": withHeader(origin, bytes.Replace(header, []byte("sums"), []byte("more"), 1)),
		"another group": withHeader(origin, EncodeProgress(parcels["progress, called"], []byte("theirs"), &origin).Value),
	} {
		if _, signed, err := DecodeProgress(r, secretOf); signed || err != nil {
			t.Errorf("%s: got %v and %v, want a new record", name, signed, err)
		}
	}
}

func TestEachGroupHasLegalTopicNamesOfItsOwn(t *testing.T) {
	testkit.Equal(t, "a plain name", ChangelogTopic("billing", "sums"), "billing.sums.eddy-changelog")
	legal, reserved, seen := regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`), regexp.MustCompile(Reserved), map[string]bool{}
	for _, group := range []string{"a b", "a/b", "a_b", "é", strings.Repeat("g", 300), strings.Repeat("g", 301)} {
		for _, name := range []string{Topic(group), ChangelogTopic(group, strings.Repeat("s", 64)), ShuffleTopic(group, "s")} {
			if !legal.MatchString(name) || !reserved.MatchString(name) || seen[name] {
				t.Errorf("group %q has the topic %q", group, name)
			}
			seen[name] = true
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, value := range encodeAll() {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		if row, err := DecodeRow(value); err != nil && !errors.Is(err, ErrFormat) {
			t.Error(err)
		} else if again, _ := DecodeRow(EncodeRow(row)); !row.IsEmpty() && !reflect.DeepEqual(again, row) {
			t.Errorf("%+v came back as %+v", row, again)
		}
		if s, err := DecodeShuffled(value); err == nil {
			again, _ := DecodeShuffled(s.Encode())
			testkit.Equal(t, "shuffled", again, s)
		}
		if c, err := DecodeClocks(value); err == nil {
			again, _ := DecodeClocks(c.Encode())
			testkit.Equal(t, "clocks", again, c)
		}
		if m, err := DecodeManifest(value); err == nil && m.Partitions < 1 {
			t.Errorf("accepted %+v", m)
		}
		if p, signed, _ := DecodeProgress(withHeader(origin, value), secretOf); signed && p.Kind == 0 {
			t.Errorf("accepted %+v", p)
		}
	})
}

func TestSplittingAnElementFromItsOriginAllocatesNothing(t *testing.T) {
	value := Shuffled{Element: []byte("1"), Origin: &origin}.Encode()
	allocations := testing.AllocsPerRun(100, func() {
		if _, encoded, err := SplitShuffled(value); err != nil || encoded == nil {
			t.Fatalf("origin %v, error %v", encoded, err)
		}
	})
	testkit.Equal(t, "allocations", allocations, 0)
}
