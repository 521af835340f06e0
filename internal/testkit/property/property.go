// Package property runs property tests with a fixed seed, so that they never
// flake. Explore further with -rapid.seed and -rapid.checks.
package property

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// The command line is parsed later, and wins.
func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

// Check is [rapid.Check], seeded.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	rapid.Check(t, holds) //nolint:forbidigo // the one seeded call
}
