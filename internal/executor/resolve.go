package executor

import (
	"crypto/sha256"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/plan"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
)

// resolve follows a function's references, inside its tenant only. It leaves out
// Secrets and ConfigMaps, which are read only when they are needed.
func (s *tenantState) resolve(fn *v1.Function, release string) (plan.Target, error) {
	t := plan.Target{Function: fn, Release: release, Version: plan.Version{Revision: s.capabilities.Revision}}
	if err := checkMounts(fn); err != nil {
		return t, err
	}
	if err := catalog.CheckVolume(fn); err != nil {
		return t, err
	}
	if fn.Executor() == v1.ExecutorContainer {
		t.Version.Objects = plan.VersionPrefix(fn) + s.bounded(plan.Digest(unscaled(fn)))
		return t, s.opts.Backend.Check(nil, fn)
	}

	ref := fn.Spec.Environment
	if err := condition.Local(fn.Namespace, "environment", ref.Namespace, ref.Name); err != nil {
		return t, err
	}
	pkg, err := s.packageOf(fn, release)
	if err != nil {
		return t, err
	}
	t.Environment = s.objects.environments.Get(ref.Name)
	if t.Environment == nil {
		return t, condition.Errorf("EnvironmentNotFound",
			"environment %q does not exist in %s; create it with `tenon env create`", ref.Name, fn.Namespace)
	}
	t.Code = pkg.Runnable()
	t.FileTime = fileTime(pkg, s.versionWithCode(fn, t.Code))
	prefix := plan.VersionPrefix(fn)
	if fn.Spec.Volume != "" {
		prefix += plan.VolumeMark
	}
	t.Version.Objects = prefix +
		plan.Digest(unscaled(fn), s.environmentVersion(t.Environment), t.Code.URL, t.Code.Checksum.Sum, sha256.Sum256(t.Code.Literal))
	return t, s.opts.Backend.Check(t.Environment, fn)
}

// packageOf returns a function's package if it has code to run.
func (s *tenantState) packageOf(fn *v1.Function, release string) (*v1.Package, error) {
	ref := fn.Spec.Package.PackageRef
	ref.Name = s.packageName(fn, release)
	if err := condition.Local(fn.Namespace, "package", ref.Namespace, ref.Name); err != nil {
		return nil, err
	}
	pkg := s.objects.packages.Get(ref.Name)
	if pkg == nil {
		return nil, condition.Errorf("PackageNotFound",
			"package %q does not exist in %s; create it, or name another", ref.Name, fn.Namespace)
	}
	if err := packageProblem(pkg); err != nil {
		return nil, err
	}
	return pkg, nil
}

// packageProblem says why pkg has no code to run, or is nil if it has some.
func packageProblem(pkg *v1.Package) error {
	buildFailure := "" // why the builder failed the package's present spec, if it did
	if ready := condition.Current(pkg.Status.Conditions, pkg.Generation); ready != nil && pkg.Status.BuildStatus == v1.BuildFailed {
		buildFailure = ready.Message
	}
	switch {
	case pkg.Spec.Deployment.OCI != nil && !pkg.Runnable().Empty():
		return nil // even if pulling it again has failed
	case pkg.Spec.Deployment.OCI != nil && buildFailure == "":
		return condition.Errorf(reasonBuildPending, "the image of package %s has not been pulled yet", pkg.Name)
	case (pkg.Spec.Source.Empty() || pkg.Spec.Deployment.OCI != nil) && buildFailure != "":
		return condition.Errorf("PackageUnusable", "package %s cannot be used: %s", pkg.Name, buildFailure)
	case !pkg.Runnable().Empty():
		return nil
	case pkg.Spec.Source.Empty():
		return condition.Errorf("PackageEmpty", "package %s has no code; give it a source or a deployment archive", pkg.Name)
	case buildFailure != "":
		return condition.Errorf("PackageBuildFailed",
			"package %s was not built: %s; `tenon pkg info --name %[1]s` shows its log", pkg.Name, buildFailure)
	}
	return condition.Errorf(reasonBuildPending, "package %s has not been built yet", pkg.Name)
}

// memoryLimit returns the limit of t's instances in bytes, or 0 for none.
func (s *tenantState) memoryLimit(t plan.Target) int64 {
	limits := backend.Limits(t.Environment, t.Function)
	return lowerLimit(limits.Memory().Value(), int64(s.tenant.Info().MaxMemory))
}

// lowerLimit returns the tighter of two limits, where 0 means none.
func lowerLimit(a, b int64) int64 {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// unscaled returns a function's spec without what only says how many instances
// there are, so that changing that replaces none.
func unscaled(fn *v1.Function) v1.FunctionSpec {
	spec := fn.Spec
	spec.InvokeStrategy = v1.InvokeStrategy{ExecutionStrategy: v1.ExecutionStrategy{ExecutorType: fn.Executor()}}
	spec.IdleTimeout, spec.Concurrency, spec.RequestsPerPod, spec.RetainPods = nil, 0, 0, 0
	spec.Versioning, spec.ProvisionedConcurrency, spec.Invocation, spec.Tool = nil, nil, nil, nil
	if spec.State != nil {
		spec.State = &v1.KeyedState{Keyspace: fn.Keyspace()} // all that an instance is told
	}
	return spec
}

// emptyVersion stands for what an empty instance of env is made of.
func (s *tenantState) emptyVersion(env *v1.Environment) string {
	return plan.Version{Objects: s.environmentVersion(env), Revision: s.capabilities.Revision}.String()
}

// environmentVersion stands for how env runs code. Functions' statuses store versions that
// are made from it, so a change to how it is computed makes them forget what has loaded.
func (s *tenantState) environmentVersion(env *v1.Environment) string {
	return s.bounded(plan.Digest(env.UID, env.RunSpec()))
}

// bounded adds the tenant's bounds to a version, since an instance gets them when it starts.
func (s *tenantState) bounded(version string) string {
	if bounds := s.tenant.Info().Bounds; bounds != (tenant.Bounds{}) {
		version = plan.Digest(version, bounds)
	}
	if info := s.tenant.Info(); s.capabilities.Proxy && info.UsesNames() {
		version = plan.Digest(version, "proxy", info.Egress.Ranges, info.Egress.Public, info.HasCredentialForService())
	}
	if b, ok := s.opts.Backend.(backend.CPUBounder); ok && b.CPUBound(s.tenant) > 0 {
		version = plan.Digest(version, b.CPUBound(s.tenant))
	}
	return version
}
