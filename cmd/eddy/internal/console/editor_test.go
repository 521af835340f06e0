package console

import (
	"strings"
	"testing"
)

func TestAnUntouchedEditorSendsTheOriginalBytes(t *testing.T) {
	for _, value := range [][]byte{nil, {}, []byte(`{"a": 1}`), []byte("\na\n"), []byte("a\r\nb"), []byte("\x00\xff"), []byte("\u202e")} {
		typed := strings.ReplaceAll(editorOf(value).Draft, "\n", "\r\n")
		if got, err := edited(value, typed, false); got != nil || err != nil {
			t.Errorf("%q became %q, %v", value, got, err)
		}
	}
}

func TestABinaryValueIsEditedInHex(t *testing.T) {
	if got, err := edited([]byte{0}, "00 ff\r\n0a", false); string(got) != "\x00\xff\n" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := edited([]byte{0}, "0", false); err == nil {
		t.Errorf("half a byte gave %q", got)
	}
}
