package filesink_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/sinks/filesink"
)

func TestPermissions(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.jsonl")
	write := func(mode os.FileMode) error {
		return flow.Of(1).To(filesink.JSON[int](path, filesink.Permissions(mode))).Run(t.Context())
	}
	for _, mode := range []os.FileMode{0, 0o400, 640} {
		if err := write(mode); err == nil || !strings.Contains(err.Error(), "such as 0o640") {
			t.Errorf("%O: got %v", mode, err)
		}
	}
	if err := write(0o700); err != nil { // no usual umask touches the owner's bits
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("got %v, %v", info, err)
	}
}
