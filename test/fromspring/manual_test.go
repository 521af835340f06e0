package fromspring

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/eddy/eddy/internal/testkit"
)

func TestEachRowOfTheManualNamesTestsThatExist(t *testing.T) {
	t.Parallel()
	repo, exists := os.DirFS("../.."), map[string]bool{}
	declaration := regexp.MustCompile(`(?m)^func ((?:Test|Example)\w*)\(`)
	testkit.Must(t, fs.WalkDir(repo, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(repo, path)
		for _, match := range declaration.FindAllSubmatch(source, -1) {
			exists[string(match[1])] = true
		}
		return err
	}))

	manual, err := fs.ReadFile(repo, "docs/from-spring.md")
	testkit.Must(t, err)
	lines, comment := strings.Split(string(manual), "\n"), regexp.MustCompile(`<!-- (.+) -->`)
	for i, line := range lines {
		names := comment.FindStringSubmatch(line)
		if names == nil {
			if strings.HasPrefix(line, "| ") && !strings.HasPrefix(lines[i+1], "|---") {
				t.Errorf("line %d names no test", i+1)
			}
			continue
		}
		for name := range strings.FieldsSeq(names[1]) {
			if !exists[name] {
				t.Errorf("line %d names %s, which does not exist", i+1, name)
			}
		}
	}
}
