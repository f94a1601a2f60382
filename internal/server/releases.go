package server

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/admin"
	"github.com/tenon-faas/tenon/internal/code/build"
	"github.com/tenon-faas/tenon/internal/code/project"
	"github.com/tenon-faas/tenon/internal/code/release"
	"github.com/tenon-faas/tenon/internal/router/route"
	"github.com/tenon-faas/tenon/internal/wire"
)

// defaultImages names the runtimes' images where the chart has published no other pattern.
const defaultImages = "ghcr.io/fission/*"

// addReleases adds the subscriber that runs deploys and rollbacks.
func (n *Node) addReleases(builder *build.Builder) *release.Controller {
	opts := release.Options{
		Client: n.opts.Client, Hub: n.hub, Functions: n.functions, Log: n.opts.Log,
		Phase: n.servingPhase, ReadCode: n.projects.Read, Images: n.images,
		CheckRoute: func(t *v1.HTTPTrigger) error {
			_, err := route.Compile(t)
			return err
		},
		URLs: func(ctx context.Context, t *v1.HTTPTrigger) (ofPath, ofHost string) {
			urls := n.urls().Read(ctx)
			return urls.OfPath(t), urls.OfHost(t)
		},
		Hosts:            n.hostsOf,
		LacksCertificate: func(host string) bool { return n.Certificates != nil && !n.Certificates.Has(host) },
		RunCommand:       n.Executor.RunCommand,
		Volumes:          releaseVolumes{n},
		AwaitVolumeHeld:  n.Executor.AwaitVolumeHeld,
		Stats:            n.routerStats, Tail: n.logs.Tail, FollowBuild: builder.Follow,
	}
	if n.outbox != nil {
		opts.Ended = n.outbox.ReleaseEnded
	}
	releases := release.New(opts)
	n.subscribe("deploys", releases)
	return releases
}

// servingPhase counts every namespace as joining until the node is ready.
func (n *Node) servingPhase(namespace string) v1.Phase {
	select {
	case <-n.ready:
		return n.manager.Status(namespace).Phase
	default:
		return v1.PhaseActivating
	}
}

// images returns those of a language's own environment.
func (n *Node) images(ctx context.Context, name string) (runtime, builder string, err error) {
	language, ok := project.LanguageNamed(name)
	if !ok {
		return "", "", wire.Invalid("environment", "%q is no language with a built-in runtime; name an existing environment", name)
	}
	var published corev1.ConfigMap
	err = n.opts.Client.Get(ctx, client.ObjectKey{Namespace: n.opts.Controller.Namespace, Name: wire.EndpointsName}, &published)
	pattern := cmp.Or(published.Data[wire.KeyImages], defaultImages)
	return strings.Replace(pattern, "*", language.Image, 1), strings.Replace(pattern, "*", language.Builder, 1), client.IgnoreNotFound(err)
}

// runtimeImages returns what finds the image of a language's runtime. It asks the API once a minute, and not for each exec.
func (n *Node) runtimeImages() func(ctx context.Context, language string) (string, error) {
	known := cache.NewExpiring()
	return func(ctx context.Context, language string) (string, error) {
		if image, found := known.Get(language); found {
			return image.(string), nil
		}
		image, _, err := n.images(ctx, language)
		if err == nil {
			known.Set(language, image, time.Minute)
		}
		return image, err
	}
}

func (n *Node) urls() admin.URLs {
	return admin.URLs{
		Client: n.opts.Client, Home: n.opts.Controller.Namespace,
		Hosts:          n.hostsOf,
		IsFunctionHost: func(host string) bool { return n.routes.Match(host, http.MethodGet, "/").FunctionHost },
		HasCertificate: func(host string) bool { return n.Certificates != nil && n.Certificates.Has(host) },
	}
}

// hostsOf returns the hosts that a tenant has been given, less those that are another's all the same.
func (n *Node) hostsOf(namespace string) []string {
	t := n.manager.Tenant(namespace)
	if t == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(t.Info().Hosts), func(host string) bool {
		owner, owned := n.routes.TenantAt(host)
		return owned && owner != namespace
	})
}
