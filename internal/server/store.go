package server

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenon-faas/tenon/internal/base/sign"
	"github.com/tenon-faas/tenon/internal/store"
)

// StoreOptions are what a standalone server adds to StoreConfig.
type StoreOptions struct {
	File    string // SQLite's database
	Install string // marks the database as this server's; StoreInstall gives the default
	Key     func(store.Tenant) (cipher.Block, error)
	// Shared says that an earlier process is still draining, and has claims on async calls.
	Shared bool
}

// StoreInstall returns what marks a database as that of the install with that key.
func StoreInstall(key sign.Key) string {
	return fmt.Sprintf("%.8x", []byte(key.Derive("store-install")))
}

// addStore opens the store, if there is one.
func (n *Node) addStore() (err error) {
	opts := store.Options{URL: n.opts.Database.URL, Install: StoreInstall(n.opts.Key), Log: n.opts.Log}
	switch standalone := n.opts.Store; {
	case standalone != nil:
		opts.File = standalone.File
		opts.Key = standalone.Key
		opts.Install = cmp.Or(standalone.Install, opts.Install)
		opts.Sole = !standalone.Shared
	case opts.URL == "":
		return nil
	default: // a cluster derives its tenants' keys from the install's
		opts.Key = func(t store.Tenant) (cipher.Block, error) { return aes.NewCipher(n.opts.Key.Derive("store:" + t.UID)) }
	}
	if n.opts.Webhooks.URL != "" {
		opts.DeadLetterWebhook = n.deadLetterWebhook
		opts.FailedRunWebhook = func(t store.Tenant, r store.Run) store.Webhook { return n.outbox.RunFailed(t, r) }
	}
	if n.Store, err = store.New(opts); err != nil {
		return err
	}
	n.holders = append(n.holders, n.Store.Holds)
	n.addStoreMetrics()
	return nil
}

func (n *Node) addStoreMetrics() {
	up := prometheus.GaugeOpts{Name: "tenon_store_up", Help: "1 if the last use of the store worked."}
	statements := prometheus.CounterOpts{Name: "tenon_store_statements_total", Help: "SQL statements sent to the store."}
	dropped := prometheus.CounterOpts{Name: "tenon_webhooks_dropped_total", Help: "Webhooks that will never be delivered."}
	n.Metrics.MustRegister(
		prometheus.NewGaugeFunc(up, func() float64 {
			if n.Store.Up() {
				return 1
			}
			return 0
		}),
		prometheus.NewCounterFunc(statements, func() float64 { return float64(n.Store.Statements()) }),
		prometheus.NewCounterFunc(dropped, func() float64 { return float64(n.Store.DroppedWebhooks()) }),
	)
}
