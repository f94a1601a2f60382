package runtimes_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tenon-faas/tenon/internal/executor/runtimes"
)

// An index serves wheels as PyPI does.
type index struct {
	*httptest.Server

	t      *testing.T
	mu     sync.Mutex
	wheels map[string][]byte // by file name
	asked  []string
}

func newIndex(t *testing.T) *index {
	i := &index{t: t, wheels: map[string][]byte{}}
	i.Server = httptest.NewServer(i)
	t.Cleanup(i.Close)
	return i
}

func (i *index) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	name := strings.Trim(r.URL.Path, "/")
	i.asked = append(i.asked, name)
	if wheel := i.wheels[name]; wheel != nil {
		_, _ = w.Write(wheel)
		return
	}
	w.Header().Set("Content-Type", "text/html")
	for file := range i.wheels {
		if strings.HasPrefix(file, name+"-") {
			fmt.Fprintf(w, "<a href=\"/%s\">%[1]s</a>\n", file)
		}
	}
}

func (i *index) wasAskedFor(name string) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return strings.Contains(strings.Join(i.asked, " "), name)
}

// publish adds a module that has its version in WORD, and a script of its name that prints that.
func (i *index) publish(name, version string) {
	i.t.Helper()
	info := name + "-" + version + ".dist-info/"
	content := files{
		name + ".py":              fmt.Sprintf("WORD = '%s %s'\ndef main():\n    print(WORD)\n", name, version),
		info + "METADATA":         fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\n", name, version),
		info + "WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "entry_points.txt": fmt.Sprintf("[console_scripts]\n%s = %[1]s:main\n", name),
	}
	record := info + "RECORD,,\n"
	for file := range content {
		record += file + ",,\n"
	}
	content[info+"RECORD"] = record
	var wheel bytes.Buffer
	w := zip.NewWriter(&wheel)
	for file, text := range content {
		entry, err := w.Create(file)
		must(i.t, err)
		_, err = entry.Write([]byte(text))
		must(i.t, err)
	}
	must(i.t, w.Close())
	i.mu.Lock()
	defer i.mu.Unlock()
	i.wheels[name+"-"+version+"-py3-none-any.whl"] = wheel.Bytes()
}

func (i *index) builder() *builder {
	return newBuilder(i.t, runtimes.Python, "PIP_INDEX_URL="+i.URL, "PYENV_ROOT="+os.Getenv("PYENV_ROOT"))
}

// library is the source of a package that uv builds by itself.
func library(dir, name string) files {
	return files{
		dir + "pyproject.toml": fmt.Sprintf("[project]\nname = %q\nversion = '1'\n", name) +
			"[build-system]\nrequires = ['uv_build']\nbuild-backend = 'uv_build'\n",
		dir + "src/" + name + "/__init__.py": fmt.Sprintf("WORD = %q", name),
	}
}

func TestUvTakesEachPackageFromItsOwnSourceAtItsLockedVersion(t *testing.T) {
	t.Parallel()
	uv, err := exec.LookPath("uv")
	if err != nil {
		t.Skip("needs uv, which `make test` installs")
	}
	public, private := newIndex(t), newIndex(t)
	public.publish("word", "1")
	private.publish("prices", "1")
	repository := t.TempDir()
	writeFiles(t, repository, library("", "cloned"))
	commit := exec.Command("sh", "-ec", "git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm t")
	commit.Dir = repository
	must(t, commit.Run())

	source := library("libs/beside/", "beside")
	source["pyproject.toml"] = fmt.Sprintf(`[project]
		name = "shop"
		version = "1"
		requires-python = ">=3.11"
		dependencies = ["word", "prices", "beside", "cloned"]
		[tool.uv.sources]
		prices = {index = "own"}
		beside = {path = "libs/beside", editable = true}
		cloned = {git = "file://%s"}
		[[tool.uv.index]]
		name = "own"
		url = %q
		explicit = true`, repository, private.URL)
	const line = `python3 -c 'import prices, beside, cloned; print(prices.WORD, beside.WORD, cloned.WORD)'; word`
	b := public.builder()
	b.build(source).prints("prices 1 beside cloned\nword 1", line)

	project := t.TempDir()
	writeFiles(t, project, source)
	lock := exec.Command(uv, "lock", "--no-cache", "--default-index", public.URL)
	lock.Dir = project
	must(t, lock.Run())
	source["uv.lock"] = built{dir: project}.read("uv.lock")
	public.publish("word", "2")
	result := b.build(source)
	result.prints("prices 1 beside cloned\nword 1", line)
	if result.read(footprint) != "" {
		t.Error("an install that has read the source is offered for reuse")
	}
	for _, name := range []string{"prices", "beside", "cloned"} {
		if public.wasAskedFor(name) {
			t.Errorf("%s was looked for in the public index", name)
		}
	}

	source["pyproject.toml"] = strings.Replace(source["pyproject.toml"], `"word",`, `"word", "New_One>=2",`, 1)
	b.fails(source, nil, "uv.lock lacks New_One; run `uv lock`")
}

func TestAServerWithoutUvSaysHowToGetItAndPipInstallsNothing(t *testing.T) {
	t.Parallel()
	python, err := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
	must(t, err)
	dirname, err := exec.LookPath("dirname")
	must(t, err)
	bin := t.TempDir()
	writeFiles(t, bin, files{"python3": fmt.Sprintf("#!/bin/sh\nexec %q \"$@\"\n", python)})
	must(t, os.Chmod(filepath.Join(bin, "python3"), 0o755))
	must(t, os.Symlink(dirname, filepath.Join(bin, "dirname")))
	public := newIndex(t)
	source := files{"pyproject.toml": "[project]\ndependencies = ['prices']\n[tool.uv.sources]\nprices = {path = 'prices'}"}
	public.builder().fails(source, []string{"PATH=" + bin}, "installed with uv, which the server lacks", "conda-forge")
	if public.wasAskedFor("prices") {
		t.Error("a package of the source was looked for in the public index")
	}
}

func TestPipInstallsDynamicDependenciesAndTheirScriptsRunAnywhere(t *testing.T) {
	t.Parallel()
	public := newIndex(t)
	public.publish("word", "1")
	b := public.builder()
	result := b.build(files{
		"pyproject.toml": "[project]\ndynamic = ['dependencies']\n[tool.setuptools.dynamic]\ndependencies = {file = ['wanted.txt']}",
		"wanted.txt":     "word",
		"bin/own":        "the project's",
		"own/module.py":  "",
		"own/wrong.py":   "print 1",
	})
	result.prints("the project's#!/usr/bin/env python3\nword 1", "cat bin/own; head -1 bin/word; word")
	if result.read(footprint) != "" {
		t.Error("an install that has read wanted.txt is offered for reuse")
	}
	// The flags of a .pyc say whether it is checked by its source's time or, with 3, by its hash.
	result.prints("3", `python3 -c 'import word; print(open(word.__cached__, "rb").read()[4])'`)
	result.prints("3", `python3 -Bc 'import own.module as m; print(open(m.__cached__, "rb").read()[4])'`)

	poetry := "[project]\ndependencies = ['prices']\n[[tool.poetry.source]]\nname = 'own'"
	b.fails(files{"pyproject.toml": poetry}, nil, "run: poetry export")
}
