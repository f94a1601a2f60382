package build

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	v1 "github.com/tenon-faas/tenon/api/v1"
)

func zipOf(files map[string]string) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entry, _ := w.CreateHeader(&zip.FileHeader{Name: name})
		_, _ = io.WriteString(entry, files[name])
	}
	_ = w.Close()
	return out.Bytes()
}

func unzip(data []byte) map[string]string {
	files := map[string]string{}
	r, _ := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	for _, f := range r.File {
		text, _ := fs.ReadFile(r, f.Name)
		files[f.Name] = string(text)
	}
	return files
}

// installScript is the build of a zip. What it installs says in which run that was.
func installScript(b Run, source []byte, run int32) error {
	files := unzip(source)
	if b.Bundle.Main != "" {
		files[b.Bundle.Output] = files[b.Bundle.Main]
	}
	if !b.Bundle.SkipBuilder {
		files["deps/a"] = fmt.Sprint("run ", run)
	}
	if !b.Bundle.SkipBuilder && files["package.json"] != "scripts" {
		files[footprintFile] = `{"reads": ["package.json", "lib"], "writes": ["deps"]}`
	}
	_, err := b.Artifact.Write(zipOf(files))
	return err
}

// buildZip returns the files that a build of files gives.
func (s *shop) buildZip(spec v1.PackageSpec, files map[string]string) map[string]string {
	s.t.Helper()
	spec.Source = v1.Archive{Literal: zipOf(files)}
	s.apply("app", spec)
	content, err := s.builder.opts.Archives.Open(s.t.Context(), s.name, s.waitFor("app", v1.BuildSucceeded).Spec.Deployment)
	s.must(err)
	defer content.Close()
	data, err := io.ReadAll(content)
	s.must(err)
	return unzip(data)
}

func TestAReusedInstallKeepsTheBytecodeOfUnchangedModules(t *testing.T) {
	open := func(files map[string]string) *zipped {
		data := zipOf(files)
		r, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			t.Fatal(err)
		}
		z := &zipped{files: map[string]*zip.File{}, all: r.File}
		for _, entry := range r.File {
			z.files[entry.Name] = entry
		}
		return z
	}
	source := map[string]string{"main.py": "new", "lib/same.py": "same"}
	earlier := map[string]string{
		"main.py": "old", "lib/same.py": "same", "gone.py": "gone", "six.py": "six",
		"__pycache__/main.x.pyc": "", "lib/__pycache__/same.x.pyc": "", "__pycache__/gone.x.pyc": "", "__pycache__/six.x.pyc": "",
	}
	var merged bytes.Buffer
	f := footprint{Writes: []string{"six.py", "__pycache__"}}
	if err := f.merge(&merged, open(source), open(earlier)); err != nil {
		t.Fatal(err)
	}
	got := slices.Sorted(maps.Keys(unzip(merged.Bytes())))
	want := []string{"__pycache__/six.x.pyc", "lib/__pycache__/same.x.pyc", "lib/same.py", "main.py", "six.py"}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func reusedInstalls(s *shop) {
	files := map[string]string{"package.json": "1", "old": ""}
	var spec v1.PackageSpec
	edits := 0
	want := func(s *shop, after string, run int) {
		s.t.Helper()
		edits++
		files["index"] = fmt.Sprint("edit ", edits)
		got, wanted := s.buildZip(spec, files), maps.Clone(files)
		wanted["deps/a"] = fmt.Sprint("run ", run)
		if spec.Bundle.Main != "" {
			wanted["out"] = files["index"]
		}
		delete(got, footprintFile)
		if !maps.Equal(got, wanted) {
			s.t.Errorf("after %s the result is %v, want %v", after, got, wanted)
		}
	}
	want(s, "nothing", 1)
	delete(files, "old")
	want(s, "an edit of the code", 1)
	want(s.neighbour(), "another tenant's install", 2)
	files["package.json"] = "2"
	want(s, "an edit of the manifest", 3)
	files["lib/a"] = "1"
	want(s, "an edit of a local dependency", 4)
	spec.Bundle = v1.Bundle{Main: "index", Output: "out"}
	want(s, "an edit of code that is bundled", 4)
	s.wantRuns(5)
	spec = v1.PackageSpec{BuildCommand: "./build.sh"}
	want(s, "a change of the command", 6)
	s.addEnvironment("other", "other-builder")
	spec = v1.PackageSpec{Environment: v1.Reference{Name: "other"}}
	want(s, "a change of the builder", 7)
	spec.Target.Style = "program"
	want(s, "a change of the target", 8)
	want(s, "an edit of a program", 8)
	files["package.json"] = "scripts"
	want(s, "adding scripts", 9)
	want(s, "an edit of code with scripts", 10)
}

func projectForSite(s *shop) {
	project := zipOf(map[string]string{"index.html": "", "package.json": "scripts", "node_modules/a": ""})
	s.apply("app", v1.PackageSpec{Source: v1.Archive{Literal: project}})
	s.waitFor("app", v1.BuildSucceeded)
	s.edit("app", func(spec *v1.PackageSpec) { spec.Target.Style = "static" })
	if log := s.waitFor("app", v1.BuildFailed).Status.BuildLog; !strings.Contains(log, "did not make a site") {
		s.t.Errorf("the log is %q", log)
	}
}

func onlyBundled(s *shop) {
	s.addEnvironment("bare", "")
	spec := v1.PackageSpec{Environment: v1.Reference{Name: "bare"}, Bundle: v1.Bundle{Output: "out", SkipBuilder: true}}
	for _, main := range []string{"a", "b"} {
		spec.Bundle.Main = main
		if got := s.buildZip(spec, map[string]string{"a": "a", "b": "b"}); got["out"] != main {
			s.t.Errorf("the bundle of %s is %q", main, got["out"])
		}
	}
}
