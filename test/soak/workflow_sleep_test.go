package soak_test

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/store/storetest"
	"github.com/tenon-faas/tenon/internal/tenant/specfile"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

var sleepingRuns = flag.Int("sleeping-runs", 1_000_000, "sleeping runs that must cost no more than 1,000")

func TestStandaloneSleepingRunsCostNothing(t *testing.T) {
	const few = 1000
	onBoth(t, func(r report, p *platform.Platform, _ *storetest.Postgres, flags []string) {
		flags = append(flags, "--max-runs=0", "--max-queue-bytes=0")
		p.Restart(flags...)
		shop := p.Onboard("shop")
		shop.Release("nap", platform.OneFile("nap.js", `module.exports = { workflow: (_, step) => step.sleep("nap", "30d") };`))
		// cost is that of a server which has just started, so that neither the runs' starts nor their import are in it.
		cost := func() (heap, statements float64) {
			p.Restart(flags...)
			time.Sleep(3 * time.Second) // in which it has its first look at the store
			count := func() float64 { return scrape(p.Admin()).sum(r.t, "^tenon_store_statements_total$") }
			before := count()
			time.Sleep(*rest)
			statements = count() - before
			return liveHeap(r.t, p.Admin()), statements
		}

		api := p.API()
		send(r.t, 0, few, func(ctx context.Context, _ int) error {
			return api.Call(ctx, http.MethodPost, shop.Name, "/workflows/nap/runs", nil, nil)
		})
		p.Eventually("all runs to sleep", func() error {
			var page wire.Page[wire.Run]
			if err := api.Call(r.t.Context(), http.MethodGet, shop.Name, "/runs?state=running", nil, &page); err != nil || len(page.Items) == 0 {
				return err
			}
			return errors.New("some are running")
		})
		fewHeap, fewStatements := cost()

		shop.CLI("tenant", "export", "--final", "-o", "out").OK()
		shop.CLI("tenant", "delete", "--yes", "--wait").OK()
		export := filepath.Join(p.Dir(), "out")
		if err := errors.Join(addCopies(filepath.Join(export, specfile.RunsFile), *sleepingRuns-few), relistRuns(export)); err != nil {
			r.t.Fatal(err)
		}
		shop = p.Onboard("shop")
		// The import may take longer than the patience that a test has with a command.
		short := p.Program(suite.PlainBinary(r.t), "tenant", "import", "out", "--wait", "-n", shop.Name)
		ctx, cancel := context.WithTimeout(r.t.Context(), 30*time.Minute)
		defer cancel()
		long := exec.CommandContext(ctx, short.Path, short.Args[1:]...)
		long.Dir, long.Env = short.Dir, short.Env
		if out, err := long.CombinedOutput(); err != nil {
			r.t.Fatalf("the import: %v\n%s", err, out)
		}
		manyHeap, manyStatements := cost()
		if got := shop.Ledger().Stores["runs"]; got != *sleepingRuns {
			r.t.Fatalf("%d runs sleep, want %d", got, *sleepingRuns)
		}

		sizes := fmt.Sprintf("%d sleeping runs, then %d", few, *sleepingRuns)
		r.row("Live heap, with "+sizes, fmt.Sprintf("%.1f MB, then %.1f MB", fewHeap/1e6, manyHeap/1e6), "within 2 MB", manyHeap < fewHeap+2e6)
		// One poll more or less can fall within the time.
		r.row(fmt.Sprintf("Statements in %v at rest, with %s", *rest, sizes), fmt.Sprintf("%.0f, then %.0f", fewStatements, manyStatements),
			"within 2", manyStatements <= fewStatements+2)
	})
}

// addCopies appends copies of the first run to an export's file of runs.
func addCopies(path string, copies int) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	var run wire.ExportedRun
	if err := json.NewDecoder(file).Decode(&run); err != nil {
		return err
	} else if run.State != wire.RunWaiting {
		return fmt.Errorf("the first run is %s: %s", run.State, run.Error)
	}
	buffer := bufio.NewWriter(file)
	lines := json.NewEncoder(buffer)
	for i := range copies {
		run.ID, run.Key = fmt.Sprint("copy-", i), fmt.Sprintf("%032x", i)
		if err := lines.Encode(run); err != nil {
			return err
		}
	}
	return buffer.Flush()
}

// relistRuns has an export's manifest agree with its file of runs.
func relistRuns(export string) error {
	file, err := os.Open(filepath.Join(export, specfile.RunsFile))
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return err
	}

	path := filepath.Join(export, specfile.ManifestFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var manifest specfile.Manifest
	if err := json.Unmarshal(text, &manifest); err != nil {
		return err
	}
	for i, listed := range manifest.Files {
		if listed.Path == specfile.RunsFile {
			manifest.Files[i] = specfile.File{Path: listed.Path, Size: size, SHA256: hex.EncodeToString(hash.Sum(nil))}
		}
	}
	if text, err = json.Marshal(manifest); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}
