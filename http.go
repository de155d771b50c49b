package spillway

import (
	"net/http"

	"github.com/spillway-mq/spillway/netio"
	"github.com/spillway-mq/spillway/netio/admin"
)

// startHTTP comes before recovery, and so ends after the engine: health answers throughout.
func (b *Broker) startHTTP() error {
	cfg := b.cfg
	b.admin = admin.New(admin.Config{Version: Version(), Logger: cfg.Logger, Hosts: cfg.HTTPHosts, Pprof: cfg.Pprof, LoginTimeout: cfg.LoginTimeout})
	b.closers = append(b.closers, b.admin.Close)
	for _, address := range cfg.HTTP {
		ln, err := b.listen("http", address)
		if err != nil {
			return err
		}
		b.admin.Serve(ln, b.admin.Handler())
	}
	for _, address := range cfg.Probe {
		ln, err := netio.Listen("http", address, true)
		if err != nil {
			return err
		}
		b.urls = append(b.urls, ln.URL())
		b.admin.Serve(ln, b.admin.ProbeHandler())
	}
	return nil
}

// Handler returns what [Config.HTTP] serves, for a server of the host's own:
//
//	mux.Handle("/broker/", http.StripPrefix("/broker", broker.Handler()))
//
// It has the same logins, and answers under the same [Config.HTTPHosts]. A broker
// without users gives every right to whoever the host lets reach it.
func (b *Broker) Handler() http.Handler { return b.admin.Handler() }
