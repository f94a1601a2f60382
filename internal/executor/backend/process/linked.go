package process

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// A runtime's view is made before its code is known, so it cannot be shown a tree that another has.
// Where code is read-only, it gets hard links to that tree's files instead. So they are on the disk, and in memory, once.

// lendTree lets the tenant's other instances link to the instance's tree. The caller holds in.loading.
func (in *instance) lendTree() {
	if in.tree == nil || !in.walls.scratch {
		return
	}
	t := in.tenant.Load()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lenders[in] = in.tree.code
}

// endLending undoes lendTree.
func (in *instance) endLending() {
	t := in.tenant.Load()
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.lenders, in)
}

// lenderOf returns an instance that has that code, or nil.
func (t *tenantState) lenderOf(code string) *instance {
	t.mu.Lock()
	defer t.mu.Unlock()
	for in, has := range t.lenders {
		if has == code {
			return in
		}
	}
	return nil
}

// linkLent gives the instance a tree of links to another's, and returns it. It returns nil if that cannot be done.
func (in *instance) linkLent(code string) *tree {
	lender := in.tenant.Load().lenderOf(code)
	if lender == nil || !in.walls.scratch {
		return nil
	}
	lender.loading.Lock() // which keeps its tree in place
	defer lender.loading.Unlock()
	if lender.tree == nil || lender.ctx.Err() != nil {
		return nil
	}
	t := *lender.tree
	t.path = filepath.Join(in.own("userfunc"), t.name)
	err := linkTree(lender.tree.path, t.path)
	if err == nil {
		t.digest, t.size, err = fingerprint(t.path)
	}
	if err != nil {
		in.report(errors.Join(err, removeAll(t.path)))
		return nil
	}
	return &t
}

// linkTree makes a tree like from, whose files are those of from.
func linkTree(from, to string) error {
	times := map[string]time.Time{}
	err := filepath.WalkDir(from, func(path string, e fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := to + path[len(from):]
		if !e.IsDir() {
			return os.Link(path, target)
		}
		info, err := e.Info()
		if err != nil {
			return err
		}
		times[target] = info.ModTime()
		return os.Mkdir(target, info.Mode().Perm())
	})
	for dir, modified := range times {
		err = errors.Join(err, os.Chtimes(dir, modified, modified))
	}
	return err
}
