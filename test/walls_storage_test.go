package e2e_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

func bigConfigMap(n *platform.Tenant, name string, size int) *corev1.ConfigMap {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: n.Name, Name: name}, BinaryData: map[string][]byte{"data": data}}
}

// untilRefused calls write until it fails, which must be with that text.
func untilRefused(t *testing.T, text string, write func(i int) error) {
	t.Helper()
	for i := range 500 {
		if err := write(i); err != nil && strings.Contains(err.Error(), text) {
			return
		} else if err != nil {
			t.Fatalf("got %v, want a refusal with %q", err, text)
		}
	}
	t.Fatalf("there was no refusal with %q", text)
}

func upload(n *platform.Tenant, size int) error {
	reply, err := n.Upload(size)
	if err == nil && reply.Status != http.StatusCreated {
		err = errors.New(reply.String())
	}
	return err
}

func TestStandaloneATenantCannotFillTheDisk(t *testing.T) {
	p := suite.Bulk(t)
	p.LimitDisk(160, "--drain-timeout=1s")
	florist, grocer, bakery := p.Onboard("florist"), p.Onboard("grocer"), p.Onboard("bakery")
	bakery.Deploy("bread", oneInstance)
	bakery.WaitForBody("/bread", "bread")
	traffic := bakery.KeepCalling("/bread")

	// The instances of one function share its files, so it takes many functions.
	for i, full := 0, false; !full; i++ {
		if i == 20 {
			t.Fatal("200 MiB of code have been unpacked on a disk of 160")
		}
		name := fmt.Sprint("big", i)
		grocer.Deploy(name, platform.Entry("main"), platform.Code(platform.Node, platform.Zip(map[string]string{
			"main.js": platform.Probe(name), "padding": strings.Repeat("x", 10<<20),
		})))
		grocer.WaitForRoute(name)
		grocer.Begin("/" + name + "?sleep=50000")
		grocer.WaitForConditions(&v1.Function{}, name, "to be loaded, or to have no room", func(conditions []metav1.Condition) bool {
			full = slices.ContainsFunc(conditions, func(c metav1.Condition) bool { return c.Reason == "DiskFull" })
			return full || meta.IsStatusConditionTrue(conditions, "Loaded")
		})
	}
	expectRefusals(p, grocer, "disk")
	untilRefused(t, "share of the server's disk", func(int) error { return upload(florist, 200<<10) })
	untilRefused(t, "disk is too full", func(i int) error {
		return p.Kube().Create(t.Context(), bigConfigMap(florist, fmt.Sprint("c", i), 500<<10))
	})
	traffic.Stop()

	grocer.Offboard()
	grocer.WaitForNothingHeld()
	bakery.Deploy("cake")
	bakery.WaitForBody("/cake", "cake")
	if err := upload(florist, 200<<10); err != nil {
		t.Errorf("with room again: %v", err)
	}
}

func TestStandaloneAFunctionThatFillsTheDiskIsEnded(t *testing.T) {
	p := suite.Trusted(t)
	p.LimitDisk(400, "--isolation=trusted") // behind the walls a function cannot write to the disk
	florist, bakery := p.Onboard("florist"), p.Onboard("bakery")
	bakery.Deploy("bread", oneInstance)
	warm := bakery.WaitForBody("/bread", "bread").Instance()
	florist.Deploy("fill", platform.Code(platform.Node, `module.exports = async () => {
		for (;;) try { require('fs').appendFileSync('/tmp/fill', Buffer.alloc(1 << 16)); } catch {}
	};`))
	florist.WaitForStatus("/fill", http.StatusInternalServerError, "function_error")
	expectRefusals(p, florist, "disk")
	florist.WaitForNoWorkloads()
	bakery.Deploy("cake")
	bakery.WaitForBody("/cake", "cake")
	if bakery.Expect("/bread", "bread").Instance() != warm {
		t.Error("the neighbour's instance was ended too")
	}
}

func TestStandaloneTheHistoryOfAnObjectDoesNotKeepTheDisk(t *testing.T) {
	const diskMiB, size = 100, 900 << 10
	p := suite.Bulk(t)
	p.LimitDisk(diskMiB)
	florist := p.Onboard("florist")
	florist.Apply(bigConfigMap(florist, "busy", size))
	for range diskMiB << 20 / size { // as much as the whole disk holds
		p.Eventually("the disk to be given back", func() error {
			err := p.Kube().Update(t.Context(), bigConfigMap(florist, "busy", size))
			if err != nil && !strings.Contains(err.Error(), "disk is too full") {
				t.Fatal(err)
			}
			return err
		})
	}
}

func TestStandaloneStartsAndDeletesOnADiskThatOthersHaveFilled(t *testing.T) {
	p := suite.Dedicated(t)
	disk := p.LimitDisk(160)
	shop := p.Onboard("shop")
	shop.Deploy("hello", oneInstance)
	shop.WaitForBody("/hello", "hello")
	p.Eventually("a reserve", func() error { _, err := os.Stat(filepath.Join(disk, "data", "reserve")); return err })
	p.Stop()
	if err := os.WriteFile(filepath.Join(disk, "other"), make([]byte, 160<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk ended with %v", err)
	}

	p.Start()
	if err := p.Kube().Create(t.Context(), bigConfigMap(shop, "more", 10)); err == nil || !strings.Contains(err.Error(), "deleting still works") {
		t.Errorf("a write got %v", err)
	}
	shop.Delete(&v1.Function{}, "hello")
	shop.DeleteNamespace()
	shop.WaitForNoNamespace()
}

func TestStandaloneDamageIsOneLineThatNamesTheFile(t *testing.T) {
	p := suite.Dedicated(t)
	shop := p.Onboard("shop")
	shop.Deploy("hello")
	p.Stop()
	const database, log = "etcd/member/snap/db", "etcd/member/wal"
	cut := func(size int64) func(string) error { return func(file string) error { return os.Truncate(file, size) } }
	for name, c := range map[string]struct {
		named, pattern string
		damage         func(file string) error
	}{
		"a truncated log":      {log, log + "/*.wal", cut(3000)},
		"an empty log":         {log, log + "/*.wal", cut(0)},
		"no log":               {log, log, os.RemoveAll},
		"a truncated database": {database, database, cut(20000)},
		"an empty database":    {database, database, cut(0)},
		"no database":          {database, database, os.Remove},
		"a changed key": {database, database, func(file string) error {
			text, err := os.ReadFile(file)
			return errors.Join(err, os.WriteFile(file, bytes.ReplaceAll(text, []byte("\x00\x00\x05_"), []byte("\x00\x09\x05_")), 0o600))
		}},
		"an overwritten database": {database, database, func(file string) error {
			text, err := os.ReadFile(file)
			copy(text[2*os.Getpagesize():], bytes.Repeat([]byte{0xff}, len(text)))
			return errors.Join(err, os.WriteFile(file, text, 0o600))
		}},
	} {
		dir := t.TempDir()
		err := os.CopyFS(dir, os.DirFS(p.Standalone().DataDir()))
		files, _ := filepath.Glob(filepath.Join(dir, c.pattern))
		if err = errors.Join(err, c.damage(files[0])); err != nil {
			t.Fatal(err)
		}
		said := p.CLI("serve", "--data-dir", dir, "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0")
		if said.Code != 1 || strings.Count(said.Stderr, "\n") != 1 || !strings.Contains(said.Stderr, filepath.Join(dir, c.named)+" is damaged") || !strings.Contains(said.Stderr, "backup") {
			t.Errorf("%s: %v", name, said)
		}
	}
}

func TestStandaloneOneUnreadableObjectIsNamedAndTheRestServed(t *testing.T) {
	p := suite.Dedicated(t)
	shop := p.Onboard("shop")
	shop.Deploy("hello")
	shop.Deploy("unlucky")
	shop.WaitForReady(&v1.Function{}, "unlucky")
	p.Stop()
	file := filepath.Join(p.Standalone().DataDir(), "etcd/member/snap/db")
	text, err := os.ReadFile(file)
	must(t, err)
	for _, at := range regexp.MustCompile(`(?s)functions/`+shop.Name+`/unlucky.{1,30}k8s:enc:`).FindAllIndex(text, -1) {
		text[at[1]+100] ^= 1
	}
	must(t, os.WriteFile(file, text, 0o600))
	p.Start()
	shop.WaitForBody("/hello", "hello")
	if log := p.Log(); !regexp.MustCompile(`damaged.*functions.*unlucky`).MatchString(log) {
		t.Errorf("the log does not name the function:\n%s", log)
	}
	shop.Deploy("unlucky")
	shop.WaitForBody("/unlucky", "unlucky")
}

func TestStandaloneAFullDatabaseIsReclaimed(t *testing.T) {
	p := suite.Bulk(t, "--database-size=24Mi")
	florist, bakery := p.Onboard("florist"), p.Onboard("bakery")
	// Each update is kept as history, so one small object fills the file several times over.
	florist.Apply(bigConfigMap(florist, "busy", 900<<10))
	for range 70 {
		p.Eventually("a write to work", func() error { return p.Kube().Update(t.Context(), bigConfigMap(florist, "busy", 900<<10)) })
	}

	untilRefused(t, "--database-size", func(i int) error {
		err := p.Kube().Create(t.Context(), bigConfigMap(florist, fmt.Sprint("c", i), 200<<10))
		if err != nil && strings.Contains(err.Error(), "database space exceeded") {
			p.Eventually("space to be reclaimed", func() error { return p.Kube().Update(t.Context(), bigConfigMap(florist, "busy", 900<<10)) })
			return nil
		}
		return err
	})
	expectRefusals(p, florist, "database")
	p.Restart("--database-size=24Mi")
	bakery.Deploy("hello")
	bakery.WaitForBody("/hello", "hello")
}

func TestStandaloneObjectsAndArchivesHaveLimits(t *testing.T) {
	p := suite.Shared(t)
	shop := p.Onboard("shop")
	shop.Annotate("tenon.dev/max-objects", "3")
	untilRefused(t, "limit of 3 objects", func(i int) error { return p.Kube().Create(t.Context(), bigConfigMap(shop, fmt.Sprint("c", i), 1)) })
	expectRefusals(p, shop, "max-objects")
	shop.Annotate("tenon.dev/max-objects", "0")
	shop.Apply(bigConfigMap(shop, "more", 1))
}

func TestATenantsArchivesHaveATotal(t *testing.T) {
	p := suite.Shared(t)
	shop := p.Onboard("shop")
	shop.Annotate("tenon.dev/max-archive-bytes", "100Ki")
	if err := errors.Join(upload(shop, 40<<10), upload(shop, 40<<10)); err != nil {
		t.Fatal(err)
	}
	if err := upload(shop, 40<<10); err == nil || !regexp.MustCompile(`^507 .*100Ki.*tenon.dev/max-archive-bytes`).MatchString(err.Error()) {
		t.Errorf("a third got %v", err)
	}
	expectRefusals(p, shop, "max-archive-bytes")
}

func TestStandaloneAPackageSaysThatItsArchiveIsLost(t *testing.T) {
	p := suite.Shared(t)
	shop := p.Onboard("shop")
	store := func() (code v1.Archive) {
		reply := p.Admin().Do(platform.Request{Method: http.MethodPost, Path: "/api/tenants/" + shop.Name + "/archives", Body: platform.Probe("hello")})
		if err := json.Unmarshal([]byte(reply.Body), &code); err != nil {
			t.Fatal(err)
		}
		return code
	}
	code := store()
	shop.Deploy("hello", func(d *platform.Deployment) { d.Package.Deployment = code })
	shop.WaitForReady(&v1.Package{}, "hello")
	if err := os.Remove(filepath.Join(p.Standalone().DataDir(), "archives", shop.Name, code.Checksum.Sum)); err != nil {
		t.Fatal(err)
	}
	shop.WaitForStatus("/hello", http.StatusInternalServerError)
	shop.WaitForProblem(&v1.Package{}, "hello", "ArchiveNotFound", "upload it again")
	store()
	shop.WaitForReady(&v1.Package{}, "hello")
	shop.WaitForBody("/hello", "hello")
}

func TestStandaloneApplyDeletesNothingOnInputThatItDidNotUnderstand(t *testing.T) {
	p := suite.Shared(t)
	shop := p.Onboard("shop")
	shop.CLI("spec", "init").OK()
	const node = "apiVersion: fission.io/v1\nkind: Environment\nmetadata: {name: node}\nspec: {version: 3, runtime: {image: node-env}}\n"
	p.WriteFiles(map[string]string{"specs/env.yaml": node})
	shop.CLI("spec", "apply").OK()
	for _, typo := range [][2]string{{"Environment", "Envirnmnt"}, {"kind:", "knd:"}, {"Environment", "EnvironmentList"}} {
		p.WriteFiles(map[string]string{"specs/env.yaml": strings.Replace(node, typo[0], typo[1], 1)})
		shop.CLI("spec", "apply", "--delete").Fails("nothing is changed", `Environment "node"`, "env.yaml:1")
		shop.Read(&v1.Environment{}, "node")
	}
	p.WriteFiles(map[string]string{"specs/env.yaml": ""})
	shop.CLI("spec", "apply", "--delete").OK("deleted")
}
