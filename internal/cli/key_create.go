package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/cli/conn"
	"github.com/tenon-faas/tenon/internal/cli/terminal"
	"github.com/tenon-faas/tenon/internal/wire"
)

func (a *app) createKeyCommand() *cobra.Command {
	cmd := command("create", "Make a key, and print its token once", `tenon key create -n shop --name ci --role deploy -o env >shop.env
tenon key create -n shop --name partner --role call --expires 90d
tenon key create --name backend --role admin`)
	cmd.Long = `Give a customer who deploys the file that -o env prints. It sets TENON_API_URL and
TENON_KEY, and TENON_API_CA if the server's CA is private, which is all that "tenon" needs.
A caller or a backend needs only the token, to send as "Authorization: Bearer TOKEN".`
	roles := []string{string(v1.RoleDeploy), string(v1.RoleView), string(v1.RoleCall), string(v1.RoleExec), string(v1.RoleAdmin)}
	name := option(cmd, "name", "", "name of the key, which logs and functions see")
	role := option(cmd, "role", "", "deploy changes the tenant's objects, view reads them and the logs, "+
		"call calls routes that ask for a key, exec runs code, and admin manages all tenants through the API")
	expires := option(cmd, "expires", "", "how long it works, such as 90d or 12h (default: until it is revoked)")
	output := option(cmd, "output|o", "",
		"in place of the token, env prints the variables for tenon, and kubeconfig a file for kubectl too")
	require(cmd, "name", "role")
	choices(cmd, "role", roles...)
	choices(cmd, "output", "env", "kubeconfig")
	cmd.RunE = a.online(func(ctx context.Context) error {
		if !slices.Contains(roles, *role) {
			return fmt.Errorf("--role is %q; choose deploy, view, call or exec, or admin for all tenants", *role)
		}
		if err := checkName("key", *name); err != nil {
			return err
		}
		scope, err := a.keyScope(v1.Role(*role) == v1.RoleAdmin)
		if err != nil {
			return err
		}
		key := &v1.TenantKey{ObjectMeta: metav1.ObjectMeta{Namespace: scope, Name: *name}, Spec: v1.TenantKeySpec{Role: v1.Role(*role)}}
		if key.Spec.ExpiresAt, err = parseExpiry(*expires, time.Now()); err != nil {
			return err
		}
		present, err := a.keyPresenter(ctx, key, *output)
		if err != nil {
			return err
		}
		token, err := a.createKey(ctx, key)
		if err != nil {
			return err
		}
		return present(token)
	})
	return cmd
}

// keyPresenter returns what prints a token in the form that --output names. It fails before there is a key to lose.
func (a *app) keyPresenter(ctx context.Context, key *v1.TenantKey, output string) (func(token string) error, error) {
	switch output {
	case "":
		return func(token string) error {
			a.printf("%s", token)
			if terminal.IsPlain(a.out) {
				fmt.Fprintln(a.errOut, "This token is not shown again. For a customer who uses `tenon`, -o env prints all that they need.")
			}
			return nil
		}, nil
	case "env":
		address, err := a.server.PublicAPI(ctx)
		return func(token string) error {
			_, err := fmt.Fprint(a.out, keyVariables(address, token))
			return err
		}, err
	case "kubeconfig":
		if a.server.Direct || key.Spec.Role == v1.RoleAdmin {
			return nil, errors.New("only a tenant's key that is made with a kubeconfig can go into one; use -o env")
		}
		return func(token string) error {
			file, err := a.server.Kubeconfig(ctx, key, token)
			if err != nil {
				return err
			}
			_, err = a.out.Write(file)
			return err
		}, nil
	default:
		return nil, fmt.Errorf("--output is %q; choose env or kubeconfig", output)
	}
}

// keyVariables returns a file for a POSIX shell to read.
func keyVariables(address conn.Address, token string) string {
	var file strings.Builder
	if address.Local {
		file.WriteString("# This address is for the server's own machine. For others, start the server with --api-listen.\n")
	}
	export := func(name, value string) { fmt.Fprintf(&file, "export %s=%s\n", name, shellQuote(value)) }
	export(conn.EnvURL, address.URL)
	export(conn.EnvKey, token)
	if len(address.CA) > 0 {
		export(conn.EnvCA, strings.TrimSpace(string(address.CA)))
	}
	return file.String()
}

// createKey returns the token of a key that works. An admin key has no namespace.
func (a *app) createKey(ctx context.Context, key *v1.TenantKey) (string, error) {
	if a.server.Direct {
		return a.createKeyByAPI(ctx, key)
	}
	if err := a.requireWalls(ctx); err != nil {
		return "", err
	}
	keys, err := a.server.Keys(ctx)
	if err != nil {
		return "", err
	}
	token, err := keys.Create(ctx, key)
	if apierrors.IsAlreadyExists(err) {
		return "", fmt.Errorf("%s has a key %q already; choose another --name, or revoke that one", key.Namespace, key.Name)
	} else if err != nil {
		return "", err
	}
	a.awaitKey(ctx, key, token)
	return token, nil
}

func (a *app) createKeyByAPI(ctx context.Context, key *v1.TenantKey) (string, error) {
	common := wire.AdminKeyRequest{Name: key.Name, ExpiresAt: timeOf(key.Spec.ExpiresAt)}
	var request any = wire.KeyRequest{AdminKeyRequest: common, Role: key.Spec.Role}
	if key.Spec.Role == v1.RoleAdmin {
		request = common
	}
	var made wire.NewKey
	err := a.server.Send(ctx, http.MethodPost, key.Namespace, "/keys", request, &made)
	return made.Token, err
}

// awaitKey lets a script use a key at once. The key is stored, so a failure is only a warning.
func (a *app) awaitKey(ctx context.Context, key *v1.TenantKey, token string) {
	var err error
	if key.Spec.Role != v1.RoleAdmin {
		err = a.notTenant(ctx, key.Namespace)
	}
	if err == nil {
		err = a.await(ctx, noticeTime, func(ctx context.Context) (string, error) {
			err := a.server.TryKey(ctx, key, token)
			if err != nil && (key.Spec.ExpiresAt == nil || time.Now().Before(key.Spec.ExpiresAt.Time)) {
				return fmt.Sprintf("the server to take the key (%v)", err), nil
			}
			return "", nil
		})
	}
	if err != nil {
		a.warnf("the key does not work yet: %v", err)
	}
}

// parseExpiry returns nil for "".
func parseExpiry(text string, now time.Time) (*metav1.Time, error) {
	if text == "" {
		return nil, nil
	}
	lifetime, err := time.ParseDuration(text)
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 15)
		lifetime = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || lifetime < time.Second {
		return nil, fmt.Errorf("--expires is %q; give a time such as 90d or 12h", text)
	}
	return new(metav1.NewTime(now.Add(lifetime + time.Second - 1).Truncate(time.Second))), nil
}
