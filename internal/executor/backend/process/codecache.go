package process

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/tenon-faas/tenon/internal/base/filetree"
)

// Node 22 and later can save what V8 has compiled. The runtime leaves that in its scratch space when a load
// ends, and it is added to the unpacked code, where later instances find it. That happens before the
// first call, so that nothing which a caller makes an instance do can outlast the instance.
const (
	// These are also in runtimes/node/codecache.js.
	offeredCodeCache = "tmp/.tenon-code-cache"
	keptCodeCache    = "node_modules/.cache/tenon"

	maxCodeCache = 64 << 20
)

var errCodeCacheTooLarge = errors.New("the code cache is too large")

// keepsCodeCache reports whether a cache that the runtime offers would be kept.
func (in *instance) keepsCodeCache() bool {
	in.loading.Lock()
	defer in.loading.Unlock()
	return in.tree != nil && in.walls.scratch
}

// keepCodeCache adds the cache that the runtime offers, if any, to the instance's tree.
func (in *instance) keepCodeCache(ctx context.Context) {
	in.loading.Lock()
	defer in.loading.Unlock()
	t := in.tree
	if t == nil || in.ctx.Err() != nil || in.scratch.Load() == nil {
		return
	}
	scratch, err := os.OpenRoot(in.inScratch("."))
	if err != nil {
		return
	}
	defer scratch.Close()
	offered, err := scratch.OpenRoot(offeredCodeCache)
	if err != nil {
		return
	}
	defer offered.Close()
	// A cache that is cut short does no harm, since Node checks each of its files.
	_ = in.copyCodeCache(ctx, offered, t.path)
	_ = filetree.Empty(offered)
	if t.digest, t.size, err = fingerprint(t.path); err != nil {
		in.tree = nil
	}
}

func (in *instance) copyCodeCache(ctx context.Context, offered *os.Root, code string) error {
	to, err := os.OpenRoot(code)
	if err != nil {
		return err
	}
	defer to.Close()
	defer in.written()
	var total int64
	return filetree.Walk(ctx, offered, func(e filetree.Entry) error {
		total += e.Size() + 4<<10
		name := filepath.Join(keptCodeCache, e.Path)
		switch {
		case total > maxCodeCache:
			return errCodeCacheTooLarge
		case e.IsDir():
			return to.MkdirAll(name, 0o755)
		case !e.Mode().IsRegular():
			return nil
		}
		if err := in.reserveDisk(e.Size()); err != nil {
			return err
		}
		file, err := filetree.OpenFile(e.Dir, e.FileInfo)
		if err != nil {
			return err
		}
		defer file.Close()
		content, err := io.ReadAll(io.LimitReader(file, e.Size()))
		if err != nil {
			return err
		}
		return to.WriteFile(name, content, 0o644)
	})
}
