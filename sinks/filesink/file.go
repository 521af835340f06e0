package filesink

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/eddy/eddy/flow"
)

// An output is where lines go. Its functions may be nil.
type output struct {
	io.Writer
	sync, close func() error
}

func appendTo(path string, opts []Option) func(flow.Env) (output, error) {
	s, mistake := newSettings(opts)
	return func(env flow.Env) (output, error) {
		if mistake != nil {
			return output{}, mistake
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, s.permissions)
		if err != nil {
			return output{}, err
		}
		out := output{Writer: file, close: file.Close}
		info, err := file.Stat()
		if err == nil && info.Mode().IsRegular() { // a pipe or terminal cannot be synced
			out.sync = file.Sync
			err = prepare(file, info, env.Sources[fs.FileInfo]())
		}
		if err != nil {
			return output{}, errors.Join(err, file.Close())
		}
		return out, nil
	}
}

func prepare(file *os.File, info fs.FileInfo, inputs []fs.FileInfo) error {
	for _, input := range inputs {
		if os.SameFile(input, info) {
			return fmt.Errorf("%q is also this pipeline's input, so it would read its own output; write to another file", file.Name())
		}
	}
	if info.Size() == 0 {
		return syncDirectory(filepath.Dir(file.Name()))
	}
	return endLastLine(file, info.Size())
}

// syncDirectory makes the name of a new file survive a power cut.
func syncDirectory(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a directory
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// endLastLine keeps a line that a crash cut short from spoiling the next.
func endLastLine(file *os.File, size int64) error {
	reader, err := os.Open(file.Name())
	if err != nil {
		return err
	}
	defer reader.Close()
	var last [1]byte
	if _, err = reader.ReadAt(last[:], size-1); err == nil && last[0] != '\n' {
		_, err = file.WriteString("\n")
	}
	return err
}
