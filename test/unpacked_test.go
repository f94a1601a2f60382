package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// withDependencies returns the option for a Node function whose code is large enough to be kept unpacked.
func withDependencies(index string) platform.Option {
	files := map[string]string{"index.js": index, "node_modules/dep/index.js": "module.exports = () => 'dep';"}
	for i := range 100 {
		files[fmt.Sprint("node_modules/", i)] = ""
	}
	return platform.Code(platform.Node, platform.Zip(files))
}

func TestStandaloneInstancesOfOneReleaseShareItsFiles(t *testing.T) {
	suite.NeedWalls(t)
	shop := suite.Dedicated(t).Onboard("shop")
	shop.Deploy("inode", slots(2, 1), withDependencies(`module.exports = async ({request}) => {
		await new Promise((resolve) => setTimeout(resolve, request.query.wait ?? 0));
		return require('node:fs').statSync(__filename).ino + ' ' + require('dep')();
	};`))
	first := shop.WaitForStatus("/inode", http.StatusOK, "dep")
	replies := shop.Burst(fmt.Sprint("/inode?wait=", (2*time.Second).Milliseconds()), 2)
	shop.WaitForAwake(2)
	for _, reply := range replies {
		if reply.Body != first.Body {
			t.Errorf("one instance has the file %q, and another %q", first.Body, reply.Body)
		}
	}
}

func TestStandaloneV8sCodeCacheIsKeptWithTheCode(t *testing.T) {
	suite.NeedWalls(t)
	platform.NeedPrograms(t, "node24")
	link, err := exec.LookPath("node24")
	must(t, err)
	node, err := filepath.EvalSymlinks(link)
	must(t, err)
	p := suite.Dedicated(t)
	p.Standalone().Env = []string{"PATH=" + filepath.Dir(node) + ":" + os.Getenv("PATH")}
	p.Restart("--sleep-memory=0")
	shop := p.Onboard("shop")
	shop.Deploy("cache", idleAfter(1), withDependencies(`require('dep');
		const fs = require('node:fs'), dir = require('node:module').getCompileCacheDir();
		module.exports = () => dir.split('/')[1] + ' has ' + (fs.existsSync(dir) ? fs.readdirSync(dir).length : 0);`))
	shop.WaitForBody("/cache", "tmp has 0")
	shop.WaitForLedger("to have no process", func(l wire.Tenant) bool { return l.Holds["processes"] == 0 })
	shop.Expect("/cache", "userfunc has 2")
	p.Restart()
	shop.WaitForBody("/cache", "userfunc has 2")
}
