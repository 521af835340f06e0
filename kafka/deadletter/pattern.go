package deadletter

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
)

// maxText bounds what is kept and compared of a class or a message.
const maxText = 1024

var email = regexp.MustCompile(`[\w.+-]+@[\w-]+(\.[\w-]+)+`)

// CauseID returns a short name for the letter's cause. Letters share it if they
// have one error class, and messages that differ only in numbers and ids: words
// with a digit in them, long hexadecimal words, and e-mail addresses.
// It is the same in every process.
func (l Letter) CauseID() string { return causeID(cut(l.Class), patternOf(l.Message)) }

func causeID(class, pattern string) string {
	sum := sha256.Sum256([]byte(class + "\x00" + pattern))
	return hex.EncodeToString(sum[:5])
}

// patternOf replaces each id or number with *, and so too a run of them such as
// a time, an address or a list.
func patternOf(message string) string {
	if strings.Contains(message, "@") {
		message = email.ReplaceAllLiteralString(message, "0")
	}
	var pattern []byte
	afterMask := -1 // the length of pattern after the latest *
	for message != "" && len(pattern) <= maxText {
		n := 0
		for n < len(message) && inWord(message[n]) {
			n++
		}
		word := message[:max(n, 1)]
		message = message[len(word):]
		switch {
		case !isID(word):
			pattern = append(pattern, cut(word)...)
		case afterMask >= 0 && len(pattern)-afterMask <= 2 && strings.Trim(string(pattern[afterMask:]), " ,.:/+") == "":
			pattern = pattern[:afterMask]
		default:
			pattern = append(pattern, '*')
			afterMask = len(pattern)
		}
	}
	return cut(string(pattern))
}

// inWord is true only of ASCII, because some scripts put no space around a number.
func inWord(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_'
}

func isID(word string) bool {
	const shortestHex = 8 // no English word this long is spelled with a to f
	return strings.ContainsAny(word, "0123456789") ||
		len(word) >= shortestHex && strings.Trim(word, "abcdefABCDEF") == ""
}

// cut returns at most maxText bytes of s, ending on a character's boundary.
func cut(s string) string {
	if len(s) <= maxText {
		return s
	}
	return strings.ToValidUTF8(s[:maxText], "")
}
