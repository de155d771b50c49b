//go:build interop

package redis_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/redis/rueidis"

	"github.com/spillway-mq/spillway/bench/peers"
	"github.com/spillway-mq/spillway/loadgen/driver"
	"github.com/spillway-mq/spillway/loadgen/driver/drivertest"
	"github.com/spillway-mq/spillway/loadgen/driver/redis"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t *testing.T, o peers.Options) (*peers.Peer, driver.Address) {
	o.Dir = t.TempDir()
	p := must(peers.Redis(t.Context(), o))
	t.Cleanup(p.Stop)
	return p, driver.Address{Hosts: []string{p.Address}}
}

func admin(t *testing.T, a driver.Address) func(...string) rueidis.RedisResult {
	c := must(rueidis.NewClient(rueidis.ClientOption{InitAddress: a.Hosts, ForceSingleClient: true}))
	t.Cleanup(c.Close)
	return func(words ...string) rueidis.RedisResult { return c.Do(t.Context(), c.B().Arbitrary(words...).Build()) }
}

func TestConformsAndFlagsWhatIsNotSynced(t *testing.T) {
	for want, o := range map[string]peers.Options{"appendonly yes": {}, "appendfsync always": {Stored: true}, "": {Synced: true}} {
		_, address := start(t, o)
		drivertest.Run(t, redis.Open, address)
		spec := drivertest.Spec(address)
		spec.Durability, spec.DryRun = driver.Synced, true
		if got := strings.Join(drivertest.Open(t, redis.Open, spec).Info().Shortfalls, ""); !strings.HasSuffix(got, want) || (got == "") != o.Synced {
			t.Errorf("%+v: got %q", o, got)
		}
	}
}

func TestTLSAndLogin(t *testing.T) {
	certs := drivertest.Certificates(t)
	p, _ := start(t, peers.Options{CertFile: certs.CertFile, KeyFile: certs.KeyFile, User: "ann", Password: "hunter/2"})
	spec := drivertest.Spec(driver.Address{Hosts: []string{p.SecureAddress}, Path: "3", User: "ann", Password: "hunter/2", TLS: certs.TLS})
	r := drivertest.Open(t, redis.Open, spec)
	r.Listen().Expect(r.Send())
	spec.Address.Password = "hunter3"
	if _, err := redis.Open(t.Context(), spec); err == nil || !strings.Contains(err.Error(), "WRONGPASS") {
		t.Errorf("a wrong password gave %v", err)
	}
}

func TestEntriesHaveKeysAndHeadersAndGoOnceConsumed(t *testing.T) {
	_, address := start(t, peers.Options{})
	do, spec := admin(t, address), drivertest.Spec(address)
	spec.Keyed = true
	r := drivertest.Open(t, redis.Open, spec)
	sent := r.Send()
	if got := must(do("XRANGE", spec.Destinations[0], "-", "+").AsXRange())[1].FieldValues; got["key"] != "key-1" || got["region"] != "eu" {
		t.Errorf("got %q", got)
	}
	r.Listen().Expect(sent)
	r.Eventually(func() error {
		if left := must(do("XLEN", spec.Destinations[0]).ToInt64()); left == int64(sent) {
			return errors.New("nothing is trimmed")
		}
		return nil
	})
}

func TestRefusalsCountAsFailed(t *testing.T) {
	for _, synced := range []bool{false, true} {
		_, address := start(t, peers.Options{Synced: synced})
		b := drivertest.Open(t, redis.Open, drivertest.Spec(address))
		must(admin(t, address)("CONFIG", "SET", "maxmemory", "5mb").ToString())
		b.ExpectRefusals(200, 50_000)
	}
}

func TestCloseEndsThoughTheServerIsFrozen(t *testing.T) {
	p, address := start(t, peers.Options{})
	drivertest.Freeze(t, redis.Open, address, p.PID)
}
