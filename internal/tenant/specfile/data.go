package specfile

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/tenon-faas/tenon/internal/wire"
)

// The routes of the API, below a tenant, that give an export's data.
const (
	CallsRoute = "/async"
	// SecretCallsRoute is CallsRoute with the callers' credentials.
	SecretCallsRoute = "/export/calls"
	RunsRoute        = "/export/runs"
	StateRoute       = "/state"
	EventsRoute      = "/topic-events"
	PositionsRoute   = "/positions"
	LogsRoute        = "/logs/export"
	InventoryRoute   = "/inventory"
	// VolumesRoute is followed by a volume's name.
	VolumesRoute = "/export/volumes/"
)

// The files of an export's data, each with a line of JSON for each thing. An export has no empty file.
const (
	OriginsFile   = "data/objects.jsonl"
	ReleasesFile  = "data/releases.jsonl"
	CallsFile     = "data/async.jsonl"
	RunsFile      = "data/runs.jsonl"
	StateFile     = "data/state.jsonl"
	EventsFile    = "data/topics.jsonl"
	PositionsFile = "data/positions.jsonl"
	LogsFile      = "data/logs.jsonl"
)

// VolumeFile returns the path of a volume's tar.
func VolumeFile(name string) string { return "volumes/" + name + ".tar" }

// A dataFile is a file of an export, and what writes it.
type dataFile struct {
	path  string
	write func(ctx context.Context, to io.Writer) error
}

// saveData writes a file for each kind of data that the tenant has, and for each volume.
func (e *Export) saveData(ctx context.Context) error {
	copyOf := func(route string) func(context.Context, io.Writer) error {
		return func(ctx context.Context, to io.Writer) error { return e.CopyData(ctx, to, route) }
	}
	calls := CallsRoute
	if e.Secrets {
		calls = SecretCallsRoute
	}
	files := []dataFile{
		{OriginsFile, e.writeOrigins}, {ReleasesFile, e.writeReleases}, {CallsFile, copyOf(calls)}, {StateFile, copyOf(StateRoute)},
		{EventsFile, copyOf(EventsRoute)}, {PositionsFile, copyOf(PositionsRoute)}, {LogsFile, copyOf(LogsRoute)},
		{RunsFile, copyOf(RunsRoute)},
	}
	for _, name := range e.Manifest.Inventory.Volumes {
		files = append(files, dataFile{VolumeFile(name), copyOf(VolumesRoute + name)})
	}
	var faults []error
	for _, data := range files {
		file := &lazyFile{path: data.path, create: e.create}
		err := data.write(ctx, file)
		if file.file != nil {
			err = errors.Join(err, file.file.Close())
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", data.path, err))
		}
	}
	return errors.Join(faults...)
}

func (e *Export) readInventory(ctx context.Context) (inventory wire.Inventory, err error) {
	var text bytes.Buffer
	err = e.CopyData(ctx, &text, InventoryRoute)
	if err == nil {
		err = json.Unmarshal(text.Bytes(), &inventory)
	}
	if err != nil {
		return inventory, fmt.Errorf("the list of its volumes: %w", err)
	}
	return inventory, nil
}

// A lazyFile is made by its first write, so that an export has no empty file.
type lazyFile struct {
	path   string
	create func(path string) (io.WriteCloser, error)
	file   io.WriteCloser
}

func (f *lazyFile) Write(p []byte) (int, error) {
	if f.file == nil {
		file, err := f.create(f.path)
		if err != nil {
			return 0, err
		}
		f.file = file
	}
	return f.file.Write(p)
}

// InDirectory returns an Export's Create for files below dir, which only their owner may read.
func InDirectory(dir string) func(path string) (io.WriteCloser, error) {
	return func(path string) (io.WriteCloser, error) {
		name := filepath.Join(dir, filepath.FromSlash(path))
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			return nil, err
		}
		return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
}
