package workbench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
	"unicode/utf8"
)

// mostListed bounds the entries of a directory that are listed, and those of the output directory that are looked at.
const mostListed = 10_000

var errNoFile = errors.New("is a directory, or no ordinary file")

// withPath gives a handler the request's path, which may be relative to the work directory.
func (s *Server) withPath(handle func(http.ResponseWriter, *http.Request, string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := handle(w, r, s.resolve(r.URL.Query().Get("path"))); err != nil {
			fail(w, err)
		}
	}
}

func (s *Server) resolve(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.workDir(), path)
}

func fail(w http.ResponseWriter, err error) {
	status := http.StatusUnprocessableEntity
	switch {
	case errors.Is(err, fs.ErrNotExist):
		status = http.StatusNotFound
	case errors.Is(err, syscall.ENOSPC):
		status = http.StatusRequestEntityTooLarge
		err = fmt.Errorf("%w; delete some files, or have the operator raise the tenant's max-scratch", err)
	case errors.Is(err, syscall.EROFS), errors.Is(err, fs.ErrPermission):
		err = fmt.Errorf("%w; a sandbox can write below /tmp", err)
	}
	http.Error(w, err.Error(), status)
}

// openRegular does not wait for a named pipe.
func openRegular(path string, flags int) (*os.File, fs.FileInfo, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|flags, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s %w", path, errNoFile)
	}
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, info, nil
}

func readFile(w http.ResponseWriter, _ *http.Request, path string) error {
	f, info, err := openRegular(path, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if info.Size() > 0 { // the files of /proc say 0
		w.Header().Set("Content-Length", strconv.FormatInt(info.Size(), 10))
	}
	_, _ = io.Copy(w, f) // the caller sees that it is cut short
	return nil
}

// writeFile replaces a file whole or not at all. One that begins with #! can be run.
func writeFile(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		return fmt.Errorf("%s %w", path, errNoFile)
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".tenon-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name()) // unless it has been renamed
	defer f.Close()
	if _, err := io.Copy(f, content); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	mode := fs.FileMode(0o644)
	start := make([]byte, 2)
	if _, err := f.ReadAt(start, 0); err == nil && string(start) == "#!" {
		mode = 0o755
	}
	if err := f.Chmod(mode); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

func (s *Server) writeFiles(files map[string][]byte) error {
	for path, content := range files {
		if err := writeFile(s.resolve(path), bytes.NewReader(content)); err != nil {
			return err
		}
	}
	return nil
}

func removeFile(_ http.ResponseWriter, _ *http.Request, path string) error {
	if _, err := os.Lstat(path); err != nil {
		return err
	}
	return os.RemoveAll(path)
}

func listDirectory(w http.ResponseWriter, _ *http.Request, path string) error {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	infos, err := dir.Readdir(mostListed + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	} else if len(infos) > mostListed {
		return fmt.Errorf("%s has over %d entries; list it with a command", path, mostListed)
	}
	entries := []Entry{}
	for _, info := range infos {
		kind, known := map[fs.FileMode]string{0: "file", fs.ModeDir: "directory", fs.ModeSymlink: "link"}[info.Mode().Type()]
		if !known {
			kind = "other"
		}
		entries = append(entries, Entry{Name: info.Name(), Type: kind, Size: info.Size()})
	}
	return json.NewEncoder(w).Encode(entries)
}

// A stamp changes when a file is written.
type stamp struct {
	size     int64
	modified time.Time
}

// walkOutput visits what is in the output directory, but for directories. It follows no link, not even one in that directory's place.
func (s *Server) walkOutput(visit func(name string, info fs.FileInfo) error) error {
	seen := 0
	return filepath.Walk(s.outputDir(), func(path string, info fs.FileInfo, err error) error {
		seen++
		if seen > mostListed {
			return errTooMuchOutput
		}
		if err != nil || info.IsDir() {
			return nil //nolint:nilerr // what has vanished, or cannot be read, is left out
		}
		name, _ := filepath.Rel(s.outputDir(), path) // both are absolute
		return visit(name, info)
	})
}

var errTooMuchOutput = fmt.Errorf("the output directory has over %d files or %d MiB, so none is sent", MaxFiles, MaxFileBytes>>20)

// surveyOutput notes what earlier commands have left in the output directory.
func (s *Server) surveyOutput() map[string]stamp {
	stamps := map[string]stamp{}
	_ = s.walkOutput(func(name string, info fs.FileInfo) error { // collectOutput meets the same error
		stamps[name] = stamp{info.Size(), info.ModTime()}
		return nil
	})
	return stamps
}

// collectOutput gives a result the files that have been written since the survey.
func (s *Server) collectOutput(before map[string]stamp, result *Result) {
	files := map[string][]byte{}
	var total int64
	err := s.walkOutput(func(name string, info fs.FileInfo) error {
		if before[name] == (stamp{info.Size(), info.ModTime()}) {
			return nil
		}
		f, _, err := openRegular(filepath.Join(s.outputDir(), name), syscall.O_NOFOLLOW)
		if err == nil {
			defer f.Close()
		}
		if err != nil || !utf8.ValidString(name) {
			notice := fmt.Sprintf("%.200q in the output directory is not sent, since it is a link, no ordinary file, or not named in UTF-8", name)
			result.Notices = append(result.Notices, notice)
			return nil //nolint:nilerr // the others are still sent
		}
		total += info.Size()
		if total > MaxFileBytes || len(files) == MaxFiles {
			return errTooMuchOutput
		}
		files[name], err = io.ReadAll(io.LimitReader(f, info.Size()))
		return err
	})
	if err != nil {
		result.Limit = LimitFiles
		result.Notices = append(result.Notices, err.Error())
		return
	}
	result.Files = files
}
