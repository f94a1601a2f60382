package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/text/unicode/norm"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/cli/tree"
	"github.com/tenon-faas/tenon/internal/wire"
)

func (a *app) deployCommand() *cobra.Command {
	cmd := command("deploy", "Put a file or directory on a URL", "tenon deploy hello.js\ntenon deploy ./shop --url /api/shop --watch")
	cmd.Use += " PATH"
	cmd.Long = `Deploy works out whether PATH is Node, TypeScript, Python, Go or shell, and makes what is
missing: the tenant, an environment, a package, a function and a route. It builds
the code and loads it, but calls no handler unless --check asks. Only then do callers get it;
if any of that fails, nothing changes. "tenon fn rollback" returns to the release before.
The server does the work, and finishes it if this command is killed. Ctrl-C cancels it.

The first of these that a directory has says what it is: --command, --static, --style or --entrypoint;
a Procfile; a wrangler file; a start script, Go's func main or Django's manage.py; an index.html; a module.
The function then keeps its kind and what those flags said. --style '' has it all worked out anew.

An app, such as one of Express, Next.js, Flask or Django, gets all paths below its URL.
If anyone may call it, it must first answer GET / without a 5xx that the live one does not give.

With --volume, a directory's files are kept for good, also through later deploys. The function then has
one instance. Its calls wait while the volume is copied and the new code starts; a failure brings the copy back.

A directory is sent without what git ignores, and without .git, .env and other homes of credentials.
It is built if it is Go, has a requirements.txt or a pyproject.toml, or has a package.json with
something to install or to build. Settings made with "tenon fn update" survive the next deploy.`
	cmd.ValidArgsFunction = nil
	d := deployment{app: a, flags: a.addDeployFlags(cmd)}
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(d.flags.static.takeDir(args)) != 1 {
			return errors.New("name one file or directory, as in `tenon deploy hello.js`")
		}
		return nil
	}
	watch := option(cmd, "watch|w", false, "deploy again whenever a file changes")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		args = d.flags.static.takeDir(args)
		d.path = args[0]
		if _, err := os.Stat(d.path); err != nil {
			return err
		}
		if err := d.flags.check(); err != nil {
			return err
		}
		if err := a.connect(cmd.Context()); err != nil {
			return err
		}
		if *watch {
			return a.onChange(cmd.Context(), func() []string { return args }, d.deploy)
		}
		return d.deploy(cmd.Context())
	}
	return cmd
}

// A deployment is one deploy command.
type deployment struct {
	*app

	path  string // as the user typed it
	flags deployFlags
}

// deploy reads the files, asks the server for a release of them, and follows that to its end.
func (d deployment) deploy(ctx context.Context) error {
	request, err := d.flags.request()
	if err != nil {
		return err
	}
	name := cmp.Or(*d.flags.name, objectName(tree.NameOf(d.path)))
	if err := checkName("function", name); err != nil {
		return fmt.Errorf("%w, with --name", err)
	}
	volume := *cmp.Or(request.Volume, new(""))
	if err := checkLocalVolume(d.path, volume); err != nil {
		return err
	}
	code, err := tree.ReadFor(d.path, func() wire.Start { return d.startOf(ctx, name, request) })
	if err != nil {
		return err
	}
	d.describeTree(code)
	d.describeVolume(name, volume, code)
	release, err := d.submit(ctx, name, code, request)
	// Only a refusal prompts a look at the tenant, which spares most deploys a request.
	if release.ID == "" && d.mayLackTenant(ctx, err) {
		if err := d.ensureTenant(ctx); err != nil {
			return err
		}
		release, err = d.submit(ctx, name, code, request)
	}
	if err != nil {
		return d.inUsersWords(err)
	}
	d.printf("version: %s\nstyle: %s", release.Version, release.Style)
	if release.Rule != "" && release.Rule != wire.RuleModule { // For a module, the style says it all.
		d.printf("decided by: %s", release.Rule.Describe())
	}
	if release.Command != "" {
		d.printf("command: %s", release.Command)
	}
	if release.URL == "" {
		d.printf("function '%s' answers its siblings at $TENON_URL/functions/%[1]s", name)
	} else {
		d.printf("function '%s' answers at %s", name, d.fromHere(ctx, release.URL))
	}
	if release.Style == string(v1.StyleWorkflow) {
		d.printf("start a run with: tenon workflow start -n %s --name %s --input '{}'", d.namespace, name)
	}
	return nil
}

// fromHere returns a function's URL at FISSION_ROUTER_URL, if that says where this machine reaches the router.
func (d deployment) fromHere(ctx context.Context, published string) string {
	router := os.Getenv("FISSION_ROUTER_URL")
	parsed, err := url.Parse(published)
	if router == "" || err != nil {
		return published
	}
	host := parsed.Hostname()
	endpoints, _ := d.server.Endpoints(ctx) // Without them, the host stays.
	if own, err := url.Parse(endpoints.RouterURL); err == nil && own.Hostname() == host {
		host = ""
	}
	return wire.RouteURL(router, host, parsed.Path)
}

// inUsersWords puts the user's path in place of the one at which an instance has the code.
func (d deployment) inUsersWords(err error) error {
	const inInstance = "/userfunc/deployarchive"
	if !strings.Contains(err.Error(), inInstance) {
		return err
	}
	return errors.New(strings.ReplaceAll(err.Error(), inInstance, filepath.Clean(d.path)))
}

// objectName makes the name of a file or directory fit for an object.
func objectName(name string) string {
	words := strings.FieldsFunc(strings.ToLower(norm.NFD.String(name)), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && !unicode.IsMark(r)
	})
	unaccented := strings.Map(func(r rune) rune {
		if unicode.IsMark(r) {
			return -1
		}
		return r
	}, strings.Join(words, "-"))
	return strings.Trim(fmt.Sprintf("%.63s", unaccented), "-")
}
