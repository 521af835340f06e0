package api

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/eddy/eddy/internal/testkit"
)

// publicFiles parses the packages that users can import, without what is unexported.
func publicFiles(t *testing.T) (files []*ast.File, positions *token.FileSet) {
	t.Helper()
	positions = token.NewFileSet()
	testkit.Must(t, filepath.WalkDir("../..", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case slices.Contains([]string{".git", "bench", "cmd", "dist", "examples", "internal", "test"}, entry.Name()) && entry.IsDir():
			return fs.SkipDir
		case filepath.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(positions, name, nil, parser.SkipObjectResolution)
		if err == nil {
			files = append(files, exported(file))
		}
		return err
	}))
	if len(files) == 0 {
		t.Fatal("found no files")
	}
	return files, positions
}

func exported(file *ast.File) *ast.File {
	ast.FileExports(file)
	file.Decls = slices.DeleteFunc(file.Decls, func(decl ast.Decl) bool {
		f, ok := decl.(*ast.FuncDecl)
		if !ok {
			return false
		}
		f.Body = nil
		if f.Recv == nil {
			return false
		}
		for node := range ast.Preorder(f.Recv.List[0].Type) {
			if receiver, ok := node.(*ast.Ident); ok {
				return !receiver.IsExported()
			}
		}
		return false
	})
	return file
}

func TestNoTypeOfAKafkaClientOrAnInternalPackageIsExported(t *testing.T) {
	hidden := regexp.MustCompile(`confluent-kafka-go|franz-go|/internal/`)
	files, positions := publicFiles(t)
	for _, file := range files {
		imports := map[string]string{}
		for _, spec := range file.Imports {
			from := strings.Trim(spec.Path.Value, `"`)
			if spec.Name != nil {
				imports[spec.Name.Name] = from
			} else {
				imports[path.Base(from)] = from
			}
		}
		for node := range ast.Preorder(file) {
			if use, ok := node.(*ast.SelectorExpr); ok {
				if from, ok := use.X.(*ast.Ident); ok && hidden.MatchString(imports[from.Name]) {
					t.Errorf("%v: %s.%s is exported", positions.Position(use.Pos()), from, use.Sel)
				}
			}
		}
	}
}

func TestTypesCanGrow(t *testing.T) {
	complete := []string{"kafka.Header", "kafkasource.TopicPartition", "deadletter.Position"}
	files, _ := publicFiles(t)
	for _, file := range files {
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.TypeSpec)
			if !ok {
				continue
			}
			name := file.Name.Name + "." + spec.Name.Name
			switch shape := spec.Type.(type) {
			case *ast.StructType:
				if !shape.Incomplete && !slices.Contains(complete, name) {
					t.Errorf("%s allows unkeyed literals, so it could never gain a field; add the field _ struct{}", name)
				}
			case *ast.InterfaceType:
				isMethod := func(field *ast.Field) bool { return len(field.Names) > 0 }
				if !shape.Incomplete && len(shape.Methods.List) > 1 && slices.ContainsFunc(shape.Methods.List, isMethod) {
					t.Errorf("%s can never gain a method; give it one, with a struct that can grow", name)
				}
			}
		}
	}
}
