//go:build interop && linux

package interop

import (
	"context"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/internal/certs"
	"github.com/spillway-mq/spillway/loadgen/driver/drivertest"
)

// TestSecured has the broker that Security.java expects.
func TestSecured(t *testing.T) {
	t.Parallel()
	if !regexp.MustCompile(*cases).MatchString("Security_") {
		t.Skip("-cases leaves it out")
	}
	pem, log := drivertest.Certificates(t), slog.New(slog.NewTextHandler(logFile(t, "Spillway"), nil))
	files, err := certs.Open(pem.CertFile, pem.KeyFile, "", log)
	must(t, err)
	hash, err := spillway.HashPassword("secret")
	must(t, err)
	allowed := []client.Destination{client.Queue("allowed.>")}
	for _, version := range clients {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			b, err := spillway.Start(spillway.Config{
				DataDir: t.TempDir(), OpenWire: []string{"127.0.0.1:0"}, TLS: files.Config(), Logger: log,
				Users: []spillway.User{
					{Name: "shop", PasswordHash: hash, Send: allowed, Receive: allowed}, {Name: "service", PasswordHash: hash, Receive: allowed},
					{Name: "stranger", PasswordHash: hash, Receive: []client.Destination{client.Queue("other")}},
				},
			})
			must(t, err)
			defer func() { must(t, b.Close()) }()
			secured := &broker{name: "spillway", openwire: strings.TrimPrefix(b.URLs()[0], "ssl://")}
			runSuite(ctx, t, secured, version, []string{"Security"}, "-Dca="+pem.CAFile)
		})
	}
}
