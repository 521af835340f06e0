package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var repository = os.DirFS("../..")

func read(t *testing.T, extension string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == "dist" || (entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case path.Ext(name) != extension:
			return nil
		}
		text, err := fs.ReadFile(repository, name)
		files[name] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d %s files: %v", len(files), extension, err)
	}
	return files
}

// squeeze drops what gofmt may change in an excerpt: indentation, alignment and blank lines.
func squeeze(code string) string {
	var b strings.Builder
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			b.WriteString("\n" + strings.Join(words, " ") + "\n")
		}
	}
	return b.String()
}

func isExcerpt(snippet, file string) bool {
	for part := range strings.SplitSeq(snippet, "\n// ...\n") {
		var found bool
		if _, file, found = strings.Cut(file, part); !found {
			return false
		}
	}
	return true
}

func TestEachGoSnippetIsAnExcerptOfCompiledCode(t *testing.T) {
	var code []string
	for _, text := range read(t, ".go") {
		code = append(code, squeeze(text))
	}
	block := regexp.MustCompile("(?s)```go\n(.*?)```")
	for name, page := range read(t, ".md") {
		for _, match := range block.FindAllStringSubmatch(page, -1) {
			snippet := squeeze(match[1])
			if !slices.ContainsFunc(code, func(file string) bool { return isExcerpt(snippet, file) }) {
				t.Errorf("%s: no Go file has these lines:\n%s", name, match[1])
			}
		}
	}
}

func TestEachLinkLeadsToAFile(t *testing.T) {
	code, link := regexp.MustCompile("(?s)```.*?```|`[^`]*`"), regexp.MustCompile(`\]\(([^)#:]+)(#[^)]*)?\)`)
	for name, page := range read(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(page, ""), -1) {
			if _, err := fs.Stat(repository, path.Join(path.Dir(name), match[1])); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestEachTestThatThePagesNameExists(t *testing.T) {
	var code strings.Builder
	for _, text := range read(t, ".go") {
		code.WriteString(text)
	}
	test := regexp.MustCompile(`\bTest[A-Z]\w+`)
	for name, page := range read(t, ".md") {
		for _, named := range test.FindAllString(page, -1) {
			if !strings.Contains(code.String(), "func "+named) {
				t.Errorf("%s: there is no %s", name, named)
			}
		}
	}
}

func TestTheIndexesListEveryPageAndExample(t *testing.T) {
	pages := read(t, ".md")
	for index, pattern := range map[string]string{"README.md": "docs/*.md", "examples/README.md": "examples/*"} {
		names, err := fs.Glob(repository, pattern)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			if link := "(" + strings.TrimPrefix(name, path.Dir(index)+"/") + ")"; name != index && !strings.Contains(pages[index], link) {
				t.Errorf("%s does not link to %s", index, name)
			}
		}
	}
}
