package console

import (
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/eddy/eddy/cmd/eddy/internal/show"
	"github.com/eddy/eddy/cmd/eddy/internal/triage"
)

// An Editor is a value as a text area holds it.
type Editor struct {
	Draft string
	// Hex is true if the value would not survive a text area, or would hide something in it.
	Hex bool
}

func editorOf(value []byte) Editor {
	if show.Text(string(value)) == string(value) {
		return Editor{Draft: string(show.Indent(value))}
	}
	var lines []string
	for chunk := range slices.Chunk(value, 16) {
		lines = append(lines, hex.EncodeToString(chunk))
	}
	return Editor{Draft: strings.Join(lines, "\n"), Hex: true}
}

// edited returns the value that was typed, or nil if the original was left as it is.
func edited(original []byte, typed string, unchecked bool) ([]byte, error) {
	typed = strings.ReplaceAll(typed, "\r\n", "\n") // browsers send every line break so
	switch editor := editorOf(original); {
	case typed == editor.Draft:
		return nil, nil
	case editor.Hex:
		value, err := hex.DecodeString(strings.Join(strings.Fields(typed), ""))
		if err != nil {
			return nil, errors.New("the new value is not hex; write two of 0-9 and a-f for each byte")
		}
		return value, nil
	case unchecked:
		return []byte(typed), nil
	default:
		return triage.Repair(original, []byte(typed))
	}
}
