package e2e_test

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/tenon-faas/tenon/test/internal/browser"
	"github.com/tenon-faas/tenon/test/internal/platform"
	"github.com/tenon-faas/tenon/test/internal/wheels"
)

var allStarters = flag.Bool("all-starters", false, "deploy every framework's starter, and not only the quick ones; needs Node 24")

// publishedBefore pins what the generators' ranges of versions lead to, so that nobody's new release fails this test.
const publishedBefore = "npm_config_before=2027-01-02"

// A starter is a new project, as its framework's guide has one made.
type starter struct {
	name  string
	quick bool
	// generator is a line for the shell that makes the directory app, if the framework has one.
	generator string
	// files are what the guide has its reader write, by their paths in app.
	files map[string]string
	// path is a page that shows text, and for which the expression works is true once its styles and scripts have run.
	path, text, works string
}

func starters() []starter {
	return []starter{
		{
			name: "express", quick: true, generator: "npx --yes express-generator@4.16.1 app",
			text: "Welcome to Express", works: `getComputedStyle(document.body).padding === '50px'`,
		},
		{
			name: "vite", quick: true, generator: "npx --yes create-vite@9.4.1 app --template react-ts --no-interactive",
			text: "Count is 0", works: `document.images.length > 0 && [...document.images].every(image => image.naturalWidth > 0)`,
		},
		{
			name: "django", quick: true, generator: `"$TENON_TEST_LIBRARIES"/starters/bin/django-admin startproject app`,
			files: map[string]string{"requirements.txt": "Django==5.2.9\ngunicorn==25.3.0\n"},
			path:  "admin/", text: "Django administration",
			works: `getComputedStyle(document.querySelector('#header')).backgroundColor !== 'rgba(0, 0, 0, 0)'`,
		},
		{name: "fastify", generator: "npx --yes fastify-cli@8.0.2 generate app", path: "example", text: "this is an example"},
		{
			name: "nest", generator: "npx --yes @nestjs/cli@12.1.0 new app --package-manager npm --skip-git --skip-install",
			text: "Hello World!",
		},
		{
			name: "next", generator: "npx --yes create-next-app@16.4.3 app --empty --yes --use-npm --skip-install --disable-git",
			text: "Hello world!", works: "window.next?.version",
		},
		{
			name:      "sveltekit",
			generator: "npx --yes sv@0.17.1 create app --template minimal --types ts --add sveltekit-adapter=adapter:node --no-install",
			text:      "Welcome to SvelteKit", works: `document.querySelector('#svelte-announcer')`,
		},
		{
			// Astro's generator downloads its templates from GitHub, so this follows its guide to a set-up by hand.
			name: "astro",
			files: map[string]string{
				"package.json": `{"type": "module", "scripts": {"dev": "astro dev", "build": "astro build", "preview": "astro preview"},
					"dependencies": {"astro": "7.5.3"}}`,
				"src/pages/index.astro": "<html><body><h1>Hello from {'Astro'}</h1><script>document.title = 'ran'</script></body></html>",
			},
			text: "Hello from Astro", works: `document.title === 'ran'`,
		},
		{
			name: "fastapi",
			files: map[string]string{
				"requirements.txt": "fastapi==0.136.3\nuvicorn==0.54.0\n",
				"main.py":          "from fastapi import FastAPI\napp = FastAPI()\n@app.get('/')\ndef root():\n    return ['Hello World']\n",
			},
			text: "Hello World",
		},
		{
			name: "go", generator: "mkdir app && cd app && go mod init example.com/app",
			files: map[string]string{
				"main.go": `package main
					import ("log"; "net/http")
					func main() { log.Fatal(http.ListenAndServe(":8080", http.FileServer(http.Dir("public")))) }`,
				"public/index.html": `<script src="/title.js"></script>Hello from Go`,
				"public/title.js":   `document.title = 'ran'`,
			},
			text: "Hello from Go", works: `document.title === 'ran'`,
		},
	}
}

// generate makes the starter outside the checkout, and returns its directory.
func (s starter) generate(t *testing.T) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-c", s.generator)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "CI=true", publishedBefore)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", s.generator, err, out)
	}
	dir := filepath.Join(cmd.Dir, "app")
	for name, text := range s.files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

// registryFlags have a server's builds use only packages that are known to work.
func registryFlags(t *testing.T) []string {
	t.Helper()
	return append(wheels.ServeWithNPM(t), "--build-env="+publishedBefore)
}

func TestStandaloneStartersWorkWithNoFlagAndNoEdit(t *testing.T) {
	suite.NeedWalls(t)
	platform.NeedPrograms(t, "npx")
	// The race detector would spend minutes on the thousands of files that are packed and unpacked.
	flags := registryFlags(t)
	p := suite.Bulk(t, flags...)
	for _, s := range starters() {
		if !s.quick && !*allStarters {
			continue
		}
		p.Story(s.name, func(t *testing.T, p *platform.Platform) {
			shop := p.Onboard("shop")
			said := shop.CLI("deploy", s.generate(t)).OK()
			t.Log(said)
			url := regexp.MustCompile(`answers at (http\S+?)/?\s`).FindStringSubmatch(said)
			if url == nil {
				t.Fatal("deploy printed no URL")
			}
			page := browser.Open(t, url[1]+"/"+s.path)
			page.WaitForText("body", s.text)
			page.WaitFor(cmp.Or(s.works, "true"))
			page.ExpectNoFailedRequests()
			page.ExpectNoProblems()
		})
	}
	if *allStarters {
		django := slices.IndexFunc(starters(), func(s starter) bool { return s.name == "django" })
		t.Run("volume", func(t *testing.T) { // It restarts its server, so that is one of its own.
			keepsAnAdminsLogin(t, suite.Bulk(t, flags...), starters()[django].generate(t), flags)
		})
	}
}
