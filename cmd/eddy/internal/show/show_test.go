package show

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestBytesAreShownAsTextOrHex(t *testing.T) {
	for value, want := range map[string]string{
		"": "(empty)", "é\n": `é\n`, "\x1b[0m": `\x1b[0m`, "\x00\x01": "0x0001", "\xff": "0xff", "ééééééééééé": "ééééééééé…",
	} {
		if got := Bytes([]byte(value), 10); got != want {
			t.Errorf("%q is shown as %s, want %s", value, got, want)
		}
	}
}

func TestDeepJSONIsNotIndented(t *testing.T) {
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	if got := Payload([]byte(deep)); got != deep {
		t.Errorf("%d bytes became %d", len(deep), len(got))
	}
}

func FuzzNothingInvisibleGetsThrough(f *testing.F) {
	f.Add("\x1b]0;x\a\r\x7f\u009b\u202e\U000e0041")
	f.Add("{\"a\":\"\u009b\"}\xff")
	f.Fuzz(func(t *testing.T, s string) {
		var line strings.Builder
		var back string
		if err := JSON(&line, s); err != nil || json.Unmarshal([]byte(line.String()), &back) != nil || utf8.ValidString(s) && back != s {
			t.Fatalf("%q came back from JSON as %q, %v", s, back, err)
		}
		for _, got := range []string{Text(s), Payload([]byte(s)), Bytes([]byte(s), 20), line.String()} {
			if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsGraphic(r) }) {
				t.Fatalf("%q is shown as %q", s, got)
			}
		}
	})
}
