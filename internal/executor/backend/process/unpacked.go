package process

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tenon-faas/tenon/internal/base/machine"
	"github.com/tenon-faas/tenon/internal/base/version"
)

// leastKept is how much of the disk code must take, or else it is quick to unpack again.
const leastKept = 256 << 10

// A tree is unpacked code. It is moved into one instance at a time, which costs the same whatever its
// size, and moved back when that has ended, unless it has been written to. Commands share one, and runtimes its files;
// see shared.go and linked.go.
type tree struct {
	owner  owner
	code   string // from codeKey
	name   string // in an instance's code directory
	size   int64
	digest string // its fingerprint, as it was unpacked

	path      string // where it is now
	users     int    // the commands that share it
	inherited bool   // from an earlier process, so a power cut may have left it incomplete
}

// An owner names a tenant beyond the life of this process.
type owner struct{ namespace, uid string }

func (t *tenantState) owner() owner { return owner{t.Name, string(t.UID)} }

// codeKey is the same for code that is laid out the same. Another version of Tenon may do that otherwise.
func codeKey(treeID string) string {
	if treeID == "" {
		return ""
	}
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Append(nil, treeID, version.Get())))
}

// fingerprint changes with any write below path.
func fingerprint(path string) (digest string, size int64, err error) {
	hash := sha256.New()
	err = filepath.Walk(path, func(name string, info fs.FileInfo, err error) error {
		if err == nil {
			fmt.Fprintln(hash, name[len(path):], info.Mode(), info.Size(), info.ModTime().UnixNano())
			size += info.Size() + 4<<10
		}
		return err
	})
	return hex.EncodeToString(hash.Sum(nil)), size, err
}

func (t *tree) isUnchanged() bool {
	now, _, err := fingerprint(t.path)
	return err == nil && now == t.digest
}

func (t *tree) moveTo(path string) error {
	err := os.Rename(t.path, path)
	if err == nil {
		t.path = path
	}
	return err
}

// noteUnpacked remembers the code that has just been placed, if it is worth keeping.
func (in *instance) noteUnpacked(code string) {
	entries, _ := os.ReadDir(in.own("userfunc"))
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), ".") })
	if code == "" || len(entries) != 1 {
		return
	}
	t := &tree{owner: in.tenant.Load().owner(), code: code, name: entries[0].Name()}
	t.path = filepath.Join(in.own("userfunc"), t.name)
	var err error
	t.digest, t.size, err = fingerprint(t.path)
	if err == nil && t.size >= leastKept {
		in.tree = t
	}
	if in.sharesCode() {
		in.shareUnpacked()
	}
}

// takeUnpacked gives the instance code that is unpacked already, and reports whether there was any.
func (in *instance) takeUnpacked(code string) bool {
	if in.sharesCode() && in.joinShared(code) {
		return true
	}
	t := in.backend.kept.take(in.tenant.Load().owner(), code, in.own("userfunc"))
	if t == nil {
		t = in.linkLent(code)
	}
	if t == nil {
		return false
	}
	in.tree = t
	in.countTree(t)
	if in.sharesCode() {
		in.shareUnpacked()
	}
	return true
}

// countTree takes a tree's size from the tenant's share of the disk, until the sandbox is released.
func (in *instance) countTree(t *tree) {
	in.disk.Add(t.size)
	in.tenant.Load().disk.Add(t.size)
}

// keepUnpacked keeps the instance's code for the next one, unless it has changed. Its processes must have ended.
func (in *instance) keepUnpacked() {
	if t := in.tree; t != nil && in.mayKeepCode() && t.isUnchanged() {
		in.report(in.backend.kept.put(t))
	}
}

func (in *instance) mayKeepCode() bool {
	return in.tenant.Load().Context().Err() == nil && machine.SpareDisk(in.backend.dir) >= leastSpare
}
