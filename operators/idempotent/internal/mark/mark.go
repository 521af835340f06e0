// Package mark holds the rules that all idempotency stores share.
package mark

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/eddy/eddy/retry"
)

// maxID fits well within a PostgreSQL index entry.
const maxID = 1024

var validName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,255}$`)

// CheckID returns a permanent error for an id that cannot be marked.
func CheckID(id string) error {
	switch {
	case id == "":
		return retry.Permanent(errors.New("the idempotency id is empty, so all such elements would pass for one; give each an id"))
	case len(id) > maxID:
		return retry.Permanent(fmt.Errorf("the idempotency id has %d bytes, over the limit of %d; use a hash of it", len(id), maxID))
	}
	return nil
}

// CheckName returns an error for a name that cannot keep a store's marks apart.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("the idempotency store's name %q must be 1 to 255 letters, digits, dots, hyphens or underscores", name)
	}
	return nil
}
