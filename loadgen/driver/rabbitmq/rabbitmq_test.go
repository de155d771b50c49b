package rabbitmq

import (
	"strings"
	"testing"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

func TestImpossibleRunsAreRefusedBeforeDialing(t *testing.T) {
	option := func(name, value string) driver.Spec {
		return driver.Spec{Address: driver.Address{Options: map[string]string{name: value}}}
	}
	for _, test := range []struct {
		open driver.Opener
		spec driver.Spec
		want string
	}{
		{Open, option("queue", "lazy"), "classic or quorum"},
		{Open, option("prefetch", "65536"), "65535 at most"},
		{Open, option("window", "0"), "above zero"},
		{Open, driver.Spec{Existing: true, Topic: true, Consumers: 2}, "cannot serve as a topic"},
		{OpenStream, option("window", "1000001"), "1000000 at most"},
		{OpenStream, option("sub-entry", "1001"), "1000 at most"},
		{OpenStream, driver.Spec{Size: 1 << 20}, "have room for"},
		{OpenStream, driver.Spec{Existing: true, Exchange: "orders"}, "no exchanges"},
		{OpenStream, driver.Spec{Existing: true, Consumers: 2}, "gets all of it"},
	} {
		if _, err := test.open(t.Context(), test.spec); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}
