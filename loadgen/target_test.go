package loadgen

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-mq/spillway/loadgen/driver/drivertest"
)

func TestTargetNames(t *testing.T) {
	for url, want := range map[string]string{
		"local":                               "local",
		"inproc?label=embedded&prefetch=5":    "embedded",
		"NATS://ann:hunter2@127.0.0.1:4222/":  "nats://127.0.0.1:4222",
		"nats://hunter2@localhost?pid=7":      "nats://localhost",
		"spillway://ann:hun@ter2@[::1]:1,b:2": "spillway://[::1]:1,b:2",
		"unix:///Run/a.sock":                  "unix:///Run/a.sock",
	} {
		if got, err := parseTarget(url, ""); err != nil || got.Name != want {
			t.Errorf("%s: got %q, %v", url, got.Name, err)
		}
	}
}

func TestBadTargetsKeepTheirPasswords(t *testing.T) {
	for url, want := range map[string]string{
		"ftp://ann:hunter2@localhost":                                  "unknown kind",
		"ann:hunter2@localhost:7420":                                   "unknown kind",
		"nats://ann:hunter2":                                           "port number",
		"nats://ann:12/hunter2@localhost":                              "percent-encoded",
		"nats://ann:12?hunter2@localhost":                              "percent-encoded",
		"nats://ann:hunter2%zz@localhost":                              "percent-encoded",
		"nats://ann:hunter2 x@localhost":                               "percent-encoded",
		"nats://localhost?password=hunter2":                            "password_env=NAME",
		"nats://localhost?token=hunter2":                               "password_env=NAME",
		"kafka://localhost?sasl.password=hunter2&label=k":              "password_env=NAME",
		"unix:///a.sock?password=hunter2":                              "password_env=NAME",
		"jetstream://localhost?monitor=http://ann:hunter2%40localhost": "looks like a secret",
		"nats://localhost?password_env=hunter2":                        "not set",
		"nats://localhost?password_file=hunter2":                       "no such file",
		"nats://ann:hunter2@localhost?user=bob":                        "another in a parameter",
		"nats://ann:hunter2@localhost/x":                               "no path",
		"nats://ann:hunter2@a+b":                                       "only Spillway",
		"spillway://ann:hunter2@a+":                                    "needs a host",
		"nats://localhost?tls=false&ca=ca.pem":                         "contradicts",
		"nats://localhost?ca=target.go":                                "no PEM certificate",
		"nats://localhost?cert=a.pem":                                  "go together",
		"nats://localhost?label=a&label=b":                             "twice",
		"nats://ann:hunter2@localhost?pid=x":                           "above zero",
		"nats://ann:hunter2@nats.invalid?pid=1":                        "needs a target on loopback",
	} {
		if _, err := parseTarget(url, ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}

func TestErrorsOfClientsAreRedacted(t *testing.T) {
	target, err := parseTarget("nats://ann:hun%2Fter2@localhost", "")
	if got := target.redact(errors.New("hun%2Fter2 or hun/ter2")); err != nil || got != "xxxxx or xxxxx" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestLoginsReachTheDriverAndNotTheURL(t *testing.T) {
	t.Setenv("PASSWORD", "hunter/2")
	file := filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(file, []byte("\ufeffhunter/2\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for url, user := range map[string]string{
		"nats://ann:hunter%2F2@a":                     "ann",
		"nats://hunter%2F2@a":                         "",
		"nats://ann@a?password_env=PASSWORD":          "ann",
		"nats://a?user=ann%40b&password_file=" + file: "ann@b",
	} {
		for range 2 { // the second time, as the report would repeat it
			got, err := parseTarget(url, "")
			if err != nil || got.address.User != user || got.address.Password != "hunter/2" || got.Name != "nats://a" || strings.Contains(got.URL(), "hunter") {
				t.Errorf("%s: got %+v, %v", url, got, err)
			}
			url = got.URL()
		}
	}
}

func TestMasters(t *testing.T) {
	got, err := parseTarget("spillway://localhost:1,localhost:2+b", "")
	if want := [][]string{{"localhost:1", "localhost:2"}, {"b:7420"}}; err != nil || !slices.EqualFunc(got.address.Masters, want, slices.Equal) || !got.remote {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestHostsTLSAndOptions(t *testing.T) {
	certs := drivertest.Certificates(t)
	got, err := parseTarget("nats://a,[::1],b:1?x=1&label=l&ca="+certs.CAFile+"&cert="+certs.CertFile+"&key="+certs.KeyFile, "")
	if err != nil {
		t.Fatal(err)
	}
	a := got.address
	if !slices.Equal(a.Hosts, []string{"a:4222", "[::1]:4222", "b:1"}) || len(a.Options) != 1 || a.Options["x"] != "1" ||
		!a.TLS.RootCAs.Equal(certs.TLS.RootCAs) || len(a.TLS.Certificates) != 1 {
		t.Errorf("got %+v", a)
	}
}
