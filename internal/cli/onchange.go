package cli

import (
	"context"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// onChange runs step now and whenever something at or below the paths changes,
// until ctx ends. A step that fails is reported, for the next edit to mend.
//
// It polls, which sees the same on every file system and with every editor's
// way of saving.
func (a *app) onChange(ctx context.Context, paths func() []string, step func(context.Context) error) error {
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for {
		// Taken before the step, so that an edit during it is not missed.
		watched := paths()
		seen := fingerprint(watched)
		if err := step(ctx); ctx.Err() != nil {
			return nil
		} else if err != nil {
			fmt.Fprintln(a.errOut, "Error:", a.advise(err))
		}
		if !slices.Equal(watched, paths()) {
			watched = paths()
			seen = fingerprint(watched)
		}
		a.printf("Watching files for changes...")
		// Two equal looks in a row tell that the editor has finished writing.
		for last, now := seen, seen; now == seen || now != last; last, now = now, fingerprint(watched) {
			select {
			case <-ctx.Done():
				return nil
			case <-tick.C:
			}
		}
	}
}

func fingerprint(paths []string) uint64 {
	hash := fnv.New64()
	note := func(path string) {
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			fmt.Fprintln(hash, path, info.Size(), info.Mode(), info.ModTime().UnixNano())
		}
	}
	for _, root := range paths {
		note(root)
		_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules") {
				return fs.SkipDir
			}
			note(filepath.Join(root, name))
			return nil // what cannot be read is for the step to report
		})
	}
	return hash.Sum64()
}
