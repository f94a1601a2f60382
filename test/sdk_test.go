package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/internal/platform"
)

// These share a test, so that the SDKs are packed once.
func TestStandaloneSDKsInstalledFromTheirPackages(t *testing.T) {
	p := suite.Dedicated(t)
	packages := packSDKs(t, p)
	p.Story("TypeScript does a backend's job", func(t *testing.T, p *platform.Platform) {
		packages.installTypeScript(p)
		doBackendJob(t, p, "node", "job.mjs")
	})
	p.Story("Python does a backend's job", func(t *testing.T, p *platform.Platform) {
		packages.installPython(p)
		doBackendJob(t, p, packages.python(), "job.py")
	})
	p.Story("TypeScript runs code", func(t *testing.T, p *platform.Platform) {
		packages.installTypeScript(p)
		runCodeWithSDK(t, p, "node", "exec.mjs")
	})
	p.Story("Python runs code", func(t *testing.T, p *platform.Platform) {
		packages.installPython(p)
		runCodeWithSDK(t, p, packages.python(), "exec.py")
	})
	p.Story("TypeScript drives runs", func(t *testing.T, p *platform.Platform) {
		packages.installTypeScript(p)
		driveRunsWithSDK(t, p, "node", "runs.mjs")
	})
	p.Story("Python drives runs", func(t *testing.T, p *platform.Platform) {
		packages.installPython(p)
		driveRunsWithSDK(t, p, packages.python(), "runs.py")
	})
	p.Story("the guide leads to a customer's first answer", func(t *testing.T, p *platform.Platform) {
		packages.installTypeScript(p)
		packages.installPython(p)
		followBackendGuide(t, p, "PATH="+filepath.Dir(packages.python())+":"+os.Getenv("PATH"))
	})
	p.Story("the example product serves two customers", func(t *testing.T, p *platform.Platform) {
		packages.installTypeScript(p)
		useExamplePlatform(t, p)
	})
}

// sdkPackages are what `make sdks` makes.
type sdkPackages struct {
	dir       string
	libraries string // has the tools that pack and install them
}

func packSDKs(t *testing.T, p *platform.Platform) sdkPackages {
	packages := sdkPackages{dir: t.TempDir(), libraries: os.Getenv("TENON_TEST_LIBRARIES")}
	if packages.libraries == "" {
		t.Skip("this test needs the tools that `make test` installs")
	}
	p.Run(p.Program(filepath.Join(suite.Root, "build", "sdks"), "1.2.3", packages.dir, packages.libraries)).OK()
	return packages
}

// python is one that has pip, and a version that the SDK supports.
func (s sdkPackages) python() string { return filepath.Join(s.libraries, "flit", "bin", "python3") }

func (s sdkPackages) installTypeScript(p *platform.Platform) {
	tarball := filepath.Join(s.dir, "tenon-faas-sdk-1.2.3.tgz")
	p.Run(p.Program("npm", "install", "--offline", "--no-audit", "--no-save", "--prefix=.", tarball)).OK()
}

func (s sdkPackages) installPython(p *platform.Platform) {
	wheel := filepath.Join(s.dir, "tenon_sdk-1.2.3-py3-none-any.whl")
	p.Run(p.Program(s.python(), "-m", "pip", "install", "--no-index", "--disable-pip-version-check", "--target=.", wheel)).OK()
}

// runCodeWithSDK runs a script of testdata/sdk that makes execs, a sandbox and a credential.
func runCodeWithSDK(t *testing.T, p *platform.Platform, interpreter, script string) {
	suite.NeedWalls(t)
	const want = `exec: 3 out err in
exec: 3 out err in
streamed: out 3
file: crème
long: crème
deleted: sandbox_ended
credential: api.example.com:8443 X-Api-Key
`
	p.WriteFiles(map[string]string{script: cliReadFile(t, suite.Root, "test/testdata/sdk", script)})
	job := p.Program(interpreter, script, strings.ReplaceAll(script, ".", "-"))
	job.Env = append(job.Env, "TENON_API_URL="+p.Endpoints().Admin, "TENON_KEY="+newAdminKey(t, p))
	if got := p.Run(job).OK(); got != want {
		t.Errorf("%s printed\n%s\nwant\n%s", script, got, want)
	}
}

// driveRunsWithSDK runs a script of testdata/sdk that passes each kind of JSON through a workflow.
func driveRunsWithSDK(t *testing.T, p *platform.Platform, interpreter, script string) {
	const want = `succeeded [{"a":[1,null]},{"a":[1,null]},{"a":[1,null]}]
succeeded [["crème"],["crème"],["crème"]]
succeeded ["","",""]
succeeded [0,0,0]
succeeded [false,false,false]
again: succeeded
failed Error: as asked
retried: running
cancelled: cancelled
listed: v:4 v:3 v:2 v:1 v:0
exported: 6
unknown: 404
`
	p.WriteFiles(map[string]string{
		script: cliReadFile(t, suite.Root, "test/testdata/sdk", script),
		"echo/index.js": `module.exports = {
			async workflow(input, step) {
				if (input === "fail") throw new Error("as asked");
				return step.waitForEvent("go");
			},
		};`,
	})
	job := p.Program(interpreter, script, strings.ReplaceAll(script, ".", "-"))
	job.Env = append(job.Env, "TENON_API_URL="+p.Endpoints().Admin, "TENON_KEY="+newAdminKey(t, p))
	if got := p.Run(job).OK(); got != want {
		t.Errorf("%s printed\n%s\nwant\n%s", script, got, want)
	}
}

// doBackendJob runs a script of testdata/sdk through a proxy that loses answers.
func doBackendJob(t *testing.T, p *platform.Platform, interpreter, script string) {
	const want = `the key lost was made, but the one answer with its token was lost; revoke it, and make it again
files uploaded: 4 and bytes left: 0
live menu-v1 hot buns
files uploaded: 1 and bytes left: 0
live menu-v2 hot pies
log: sold buns, sold pies, sold pies later
releases: menu-v2 menu-v1
second page: menu-v1
tenants: 2
after a 429: oven
refused: 422 invalid timeoutSeconds
refused: forbidden
failed burnt hot pies
link.txt is a link that leads out of menu; put a copy in its place
releases in the end: 4
`
	p.WriteFiles(map[string]string{
		script:        cliReadFile(t, suite.Root, "test/testdata/sdk", script),
		"private.txt": "the backend's own",

		"menu/index.js": `const dish = require("./linked/crème.js");
			module.exports = async ({request}) => {
				console.log("sold", dish, ...Object.keys(request.query));
				return process.env.HEAT + " " + dish;
			};`,
		"menu/lib/crème.js":             `module.exports = "buns";`,
		"menu/lib/same-content.js":      `module.exports = "buns";`,
		"menu/node_modules/a/.its-file": "a package manager's",

		"menu/.env":         "left out",
		"menu/.gitignore":   "secrets.json\n",
		"menu/secrets.json": "left out as git ignores it",
		// Without its token this equals .gitignore, and so is no further file to upload.
		"menu/.npmrc":                "secrets.json\n_authToken=s3cret",
		"menu/.git/HEAD":             "left out with its directory",
		"menu/lib/__pycache__/a.pyc": "left out as a cache",
		"menu/venv/pyvenv.cfg":       "left out as a virtual environment",
	})
	linkIn(t, p, "menu/linked", "lib")
	tenant := strings.ReplaceAll(script, ".", "-")
	proxy := startLossyProxy(t, p.Endpoints().Admin)
	job := p.Program(interpreter, script, tenant)
	job.Env = append(job.Env, "TENON_API_URL="+proxy.url, "TENON_KEY="+newAdminKey(t, p))
	if got := p.Run(job).OK(); got != want {
		t.Errorf("%s printed\n%s\nwant\n%s", script, got, want)
	}
	proxy.expectEachFault(t)
}
