package process

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/volumestore"
	"github.com/tenon-faas/tenon/internal/executor/runtimes"
)

// The reasons of this backend's Problems.
const (
	reasonUnknownImage  = "UnknownImage"
	reasonNoInterpreter = "InterpreterNotFound"
	reasonUnconfined    = "Unconfined"
	reasonExited        = "Exited"
	reasonLoadFailed    = "LoadFailed"
	reasonBuildFailed   = "BuildFailed"
	reasonBadVolume     = volumestore.ReasonInvalid
)

// Check says why env, or fn in it, cannot run on this machine.
func (b *Backend) Check(env *v1.Environment, fn *v1.Function) error {
	if env == nil || fn != nil && fn.Executor() == v1.ExecutorContainer {
		return condition.Errorf(condition.Unsupported, "a standalone server cannot run container functions; "+
			"use an environment, or Tenon on Kubernetes")
	}
	runtime := env.Spec.Runtime
	if _, err := variables("runtime", env.Name, runtime.Container, runtime.PodSpec); err != nil {
		return err
	}
	if err := b.checkImage(runtime.Image); err != nil || fn == nil {
		return err
	}
	if b.unconfined != nil && len(fn.Spec.Secrets)+len(fn.Spec.ConfigMaps) > 0 {
		return condition.Errorf(reasonUnconfined, "this server cannot confine functions, so they can have no Secrets or ConfigMaps; "+
			"run it on Linux with user namespaces allowed (%v)", b.unconfined)
	}
	if err := b.checkVolume(fn); err != nil {
		return err
	}
	_, err := variables("spec", "", nil, fn.Spec.PodSpec)
	return err
}

// Unenforced implements backend.Backend.
func (b *Backend) Unenforced() error {
	if b.unlimited.Load() {
		return condition.Errorf("NoControlGroups", "the function runs without its limits, since the server cannot make control groups; "+
			"its log says what to do")
	}
	return nil
}

func (b *Backend) checkImage(image string) (err error) {
	language, builtIn := runtimes.ForImage(image, "env")
	switch command := b.customCommand(image); {
	case command != nil:
		_, err = b.tools.lookPath(command[0])
	case !builtIn:
		err = condition.Errorf(reasonUnknownImage, "a standalone server has no runtime for the image %q; "+
			"use node-env, python-env, go-env or binary-env, or start it with --runtime IMAGE=COMMAND", image)
	case language == runtimes.Node || language == runtimes.Python:
		err = b.tools.check(language)
	}
	return err
}

// customCommand returns what --runtime gives for the image, with or without its tag.
func (b *Backend) customCommand(image string) []string {
	if command := b.custom[image]; command != nil {
		return command
	}
	image, _, _ = strings.Cut(image, "@")
	dir, name := path.Split(image)
	name, _, _ = strings.Cut(name, ":")
	return b.custom[dir+name]
}

// variables returns what the overlays at field set for the container of the
// given name, or with "" for any. A runtime gets the variables that are read from
// objects when it is loaded. Whatever else they ask for cannot be done for a process.
func variables(field, name string, container *corev1.Container, pod *corev1.PodSpec) ([]string, error) {
	var env, ignored []string
	read := func(at string, c corev1.Container, ours bool) {
		if ours {
			for _, variable := range c.Env {
				if variable.ValueFrom == nil {
					env = append(env, variable.Name+"="+variable.Value)
				} else if field == "builder" {
					ignored = append(ignored, at+".env.valueFrom")
				}
			}
			// What is cleared here is applied, and so is not reported below.
			c.Env = nil
			c.ImagePullPolicy = ""
			if field != "builder" {
				c.EnvFrom = nil
			}
			if field == "runtime" {
				c.Resources = corev1.ResourceRequirements{}
			}
		}
		c.Name = ""
		ignored = append(ignored, setFields(at, c)...)
	}
	if container != nil {
		read(field+".container", *container, true)
	}
	if pod != nil {
		rest := *pod
		rest.Containers = nil
		ignored = append(ignored, setFields(field+".podspec", rest)...)
		for _, c := range pod.Containers {
			read(field+".podspec.containers", c, name == "" || c.Name == name)
		}
	}
	if len(ignored) > 0 {
		return nil, condition.Errorf(condition.Unsupported, "a standalone server cannot apply %s; remove that, or use Tenon on Kubernetes",
			strings.Join(slices.Compact(ignored), ", "))
	}
	return env, nil
}

// setFields lists the fields of a Kubernetes struct that hold something.
func setFields(at string, value any) []string {
	var fields map[string]json.RawMessage
	data, _ := json.Marshal(value) // these types always encode, and as objects
	_ = json.Unmarshal(data, &fields)
	var set []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains([]string{`""`, "null", "{}", "[]"}, string(fields[name])) {
			set = append(set, at+"."+name)
		}
	}
	return set
}
