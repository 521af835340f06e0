package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/eddy/eddy/kafka"
)

func TestFromSummaryToAnEmptyBacklog(t *testing.T) {
	s := newShell(t)
	for i := range 7 {
		s.fail(kafka.Record{Key: fmt.Append(nil, i), Value: []byte(`{"customer":null}`)}, fmt.Sprintf("order %d has no customer", i))
	}
	for range 3 {
		s.fail(kafka.Record{}, "charge: timeout")
	}
	wantText(t, s.eddy(0, "dlq", "summary", s.dlq), "10 dead letters", "7 order * has no customer", "sample 0@0 order 0", "3 charge: timeout", "(dependency)")
	var timeouts struct{ Cause string }
	if err := json.Unmarshal([]byte(s.eddy(0, "dlq", "summary", s.dlq, "--text", "timeout", "--json")), &timeouts); err != nil {
		t.Fatal(err)
	}
	wantText(t, s.eddy(0, "dlq", "list", s.dlq, "-n", "2"), "pending "+s.orders+"[1]@0 billing 1 order 1 has no customer There are more")

	wantText(t, s.eddy(0, "dlq", "replay", s.dlq, "--cause", timeouts.Cause, "-y"),
		"3 to "+s.orders+", for group billing", "Any other consumer will process it again", "Replayed 3 dead letters.")
	wantText(t, s.eddy(0, "dlq", "discard", s.dlq, "--all", "--reason", "guests", "-y"), "Discarded 7 dead letters.")
	wantText(t, s.eddy(0, "dlq", "show", s.dlq, "0@2"), "State discarded at", "Reason guests", `"customer": null`)
	wantText(t, s.eddy(0, "dlq", "summary", s.dlq), "No dead letter is pending.")
	if n := len(s.Records(s.orders)); n != 3 {
		t.Errorf("%d records were replayed, want 3", n)
	}
}

func TestNothingIsSentWithoutConsent(t *testing.T) {
	s := newShell(t)
	s.fail(kafka.Record{}, "boom")
	wantText(t, s.eddy(0, "dlq", "replay", s.dlq, "--all", "--dry-run", "-y"), "To replay: 1 dead letter", "Nothing was changed")
	for _, s.stdin = range []string{"", "no\n"} {
		wantText(t, s.eddy(exitFailed, "dlq", "replay", s.dlq, "--all"), "Go ahead?", "--yes")
	}
	if got := s.Records(s.orders); len(got) != 0 {
		t.Fatalf("sent %v", got)
	}
	s.stdin = "Y\r\n"
	wantText(t, s.eddy(0, "dlq", "replay", s.dlq, "--all"), "Replayed 1 dead letter.")
	wantText(t, s.eddy(0, "dlq", "replay", s.dlq, "0@0"), "Nothing to replay")
}

func TestAValueCanBeSavedEditedAndReplayed(t *testing.T) {
	s := newShell(t)
	s.fail(kafka.Record{Value: []byte(`{"customer":null}`)}, "no customer")
	s.fail(kafka.Record{Value: []byte{0, 1}}, "bad Avro")
	saved := s.eddy(0, "dlq", "show", s.dlq, "0@0", "--value")

	broken := writeFile(t, strings.Replace(saved, "null", "\nAda", 1))
	wantText(t, s.eddy(exitFailed, "dlq", "replay", s.dlq, "0@0", "--value-file", broken, "-y"), "not valid JSON: line 2", "--raw")
	s.eddy(0, "dlq", "replay", s.dlq, "0@0", "--value-file", writeFile(t, "\ufeff"+strings.Replace(saved, "null", ` "Ada"`, 1)+"\r\n"), "-y")

	binary := writeFile(t, "\x00\x02\r\n")
	wantText(t, s.eddy(exitFailed, "dlq", "replay", s.dlq, "0@1", "--value-file", binary, "-y"), "is binary", "--raw")
	s.eddy(0, "dlq", "replay", s.dlq, "0@1", "--value-file", binary, "--raw", "-y")
	if got := s.Records(s.orders); len(got) != 2 || string(got[0].Value) != `{"customer":"Ada"}` || string(got[1].Value) != "\x00\x02\r\n" {
		t.Errorf("replayed %#v", got)
	}
}

func TestALetterWithoutHeadersIsListedAndLeftPending(t *testing.T) {
	s := newShell(t)
	s.ProduceTo(s.dlq, 0, kafka.Record{Value: []byte("bare")})
	s.fail(kafka.Record{}, "boom")
	wantText(t, s.eddy(exitLeft, "dlq", "replay", s.dlq, "--all", "-y"), "0@0: its headers name no usable origin", "Replayed 1 dead letter.")
	wantText(t, s.eddy(0, "dlq", "list", s.dlq), "0@0", "pending unknown")
	wantText(t, s.eddy(0, "dlq", "replay", s.dlq, "--all", "--to", s.orders, "-y"), "for every group", "Replayed 1 dead letter.")
}

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	s := newShell(t)
	const nasty = "a\x1b[2J\a\r\x7f\u009b\u202ez"
	s.ProduceTo(s.dlq, 0, kafka.Record{Key: []byte(nasty), Value: []byte(nasty), Headers: []kafka.Header{
		{Key: nasty, Value: []byte(nasty)},
		{Key: "kafka_dlt-exception-fqcn", Value: []byte(nasty)},
		{Key: "kafka_dlt-exception-message", Value: []byte(nasty)},
		{Key: "kafka_dlt-exception-stacktrace", Value: []byte(nasty + nasty)},
		{Key: "kafka_dlt-original-topic", Value: []byte(nasty)},
		{Key: "kafka_dlt-original-consumer-group", Value: []byte(nasty)},
	}})
	for _, line := range []string{"dlq summary", "dlq list", "dlq show", "peek"} {
		for _, flag := range []string{"--json=false", "--json"} {
			got := s.eddy(0, append(strings.Fields(line), s.dlq+"[0]@0", flag)...)
			if strings.ContainsFunc(got, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) || !strings.Contains(got, `\u202ez`) {
				t.Errorf("%s %s printed %q", line, flag, got)
			}
		}
	}
}

func TestJSONKeepsEveryHeaderInOrderWithItsBytes(t *testing.T) {
	s := newShell(t)
	s.fail(kafka.Record{Key: []byte{}, Headers: []kafka.Header{
		{Key: "tag", Value: []byte("a")}, {Key: "nil"}, {Key: "tag", Value: []byte{0xff, 0}},
	}}, "boom")
	wantText(t, s.eddy(0, "dlq", "list", s.dlq, "--json", "--header", "tag=hex:ff00"),
		`"key":{"text":""},"value":null,"headers":[{"name":"tag","value":{"text":"a"}},{"name":"nil","value":null},{"name":"tag","value":{"hex":"ff00"}},`)
	wantText(t, s.eddy(0, "dlq", "show", s.dlq), "tag: a nil: (null) tag: 0xff00")
}
