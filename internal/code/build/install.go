package build

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tenon-faas/tenon/internal/base/zipfile"
	"github.com/tenon-faas/tenon/internal/code/archive"
)

const (
	// footprintFile is in the result of a builder that has done nothing but install dependencies.
	footprintFile = ".tenon-install.json"
	maxFootprint  = 32 << 10
)

// A footprint is a builder's account of an install. The result of a build that has one is the source with
// the install's paths added. So it holds for any source that is the same in all the paths that it names.
type footprint struct {
	// Reads are the files and directories that decide what is installed, whether or not the source has them.
	Reads []string `json:"reads"`
	// ReadsNames says that the names at the top of the source decide that too.
	ReadsNames bool `json:"readsNames"`
	// Writes are the files and directories that the install has made or changed.
	Writes []string `json:"writes"`
}

// A zipped is an open zip, of a source or of a build's result.
type zipped struct {
	files map[string]*zip.File // by their clean names
	all   []*zip.File          // with the directories
}

func openZipped(spool *archive.Spool) (*zipped, error) {
	files, err := zipfile.Files(spool, spool.Size(), zipfile.Limits{})
	if err != nil {
		return nil, err
	}
	r, err := zip.NewReader(spool, spool.Size()) // Files has found its index to be within bounds
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, err
	}
	return &zipped{files: files, all: r.File}, nil
}

// mayInstall reports whether a source has its manifest at the top, which is where a footprint's paths begin.
// It must have no link, since an install could read any file through that.
func (z *zipped) mayInstall() bool {
	if slices.ContainsFunc(z.all, func(entry *zip.File) bool { return entry.Mode()&fs.ModeSymlink != 0 }) {
		return false
	}
	hasManifest := z.files["package.json"] != nil || z.files["requirements.txt"] != nil || z.files["pyproject.toml"] != nil
	return hasManifest && z.files[footprintFile] == nil
}

// footprint returns that of a build's result, or nil.
func (z *zipped) footprint() *footprint {
	entry := z.files[footprintFile]
	if entry == nil || entry.UncompressedSize64 > maxFootprint {
		return nil
	}
	content, err := entry.Open()
	if err != nil {
		return nil
	}
	defer content.Close()
	var f footprint
	if err := json.NewDecoder(content).Decode(&f); err != nil {
		return nil
	}
	return &f
}

// digestOf stands for all of a source that the install depends on, or would have met in its way.
func (f *footprint) digestOf(source *zipped) (string, error) {
	named := newPathSet(slices.Concat(f.Reads, f.Writes))
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(source.files)) {
		if !named.covers(name) {
			continue
		}
		entry := source.files[name]
		fmt.Fprintf(hash, "%q %v %d\n", name, entry.Mode(), entry.UncompressedSize64)
		if err := copyContent(hash, entry); err != nil {
			return "", err
		}
	}
	if f.ReadsNames {
		top := map[string]bool{}
		for _, entry := range source.all {
			first, _, _ := strings.Cut(cleanName(entry), "/")
			top[first] = true
		}
		fmt.Fprintf(hash, "%q", slices.Sorted(maps.Keys(top)))
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

func copyContent(w io.Writer, entry *zip.File) error {
	content, err := entry.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(w, content)
	return err
}

// merge writes a zip that has the install's paths from an earlier result, with the bytecode
// of modules that have not changed, and all else from source. It unpacks nothing.
func (f *footprint) merge(w io.Writer, source, earlier *zipped) error {
	installed := newPathSet(f.Writes)
	out := zip.NewWriter(w)
	entries := slices.DeleteFunc(slices.Clone(source.all), func(entry *zip.File) bool { return installed.covers(cleanName(entry)) })
	for _, entry := range earlier.all {
		name := cleanName(entry)
		keep := installed.covers(name)
		if module := moduleOf(name); module != "" && !installed.covers(module) {
			keep = source.files[name] == nil && isSame(source.files[module], earlier.files[module])
		}
		if keep {
			entries = append(entries, entry)
		}
	}
	for _, entry := range entries {
		if err := copyEntry(out, entry); err != nil {
			return err
		}
	}
	return out.Close()
}

// moduleOf returns the Python file whose bytecode has that name, or "" for a name that is no bytecode's.
func moduleOf(name string) string {
	dir, file := path.Split(name)
	if path.Base(dir) != "__pycache__" || path.Ext(file) != ".pyc" {
		return ""
	}
	module, _, _ := strings.Cut(file, ".")
	return path.Join(dir, "..", module+".py")
}

// isSame goes by a checksum. Python does not rely on it, since bytecode has a hash of its source.
func isSame(a, b *zip.File) bool {
	return a != nil && b != nil && a.CRC32 == b.CRC32 && a.UncompressedSize64 == b.UncompressedSize64
}

func copyEntry(out *zip.Writer, entry *zip.File) error {
	if !strings.HasSuffix(entry.Name, "/") {
		return out.Copy(entry)
	}
	// Some programs give a directory compressed content, which Copy refuses.
	_, err := out.CreateHeader(&zip.FileHeader{Name: entry.Name})
	return err
}

func cleanName(entry *zip.File) string { return path.Clean(strings.ReplaceAll(entry.Name, `\`, "/")) }

// A pathSet stands for some paths, and all that is below them.
type pathSet map[string]bool

func newPathSet(paths []string) pathSet {
	set := pathSet{}
	for _, name := range paths {
		set[path.Clean(name)] = true
	}
	return set
}

func (s pathSet) covers(name string) bool {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if s[name] {
			return true
		}
	}
	return false
}
