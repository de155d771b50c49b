//go:build interop && linux

package interop

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var cases = flag.String("cases", "", "run only the Java cases whose names match this regular expression")

// groups are the classes that hold cases, those that mostly wait first.
var groups = []string{
	"Connections", "Limits", "Consumers", "Messages", "Acks", "Transactions", "Topics", "Destinations", "Exchanges", "Failover",
}

// policies has the queues that Limits.java fills.
const policies = `destinations:
  - {name: "queue://bounded.>", max_length: 50}
  - {name: "queue://refusing.>", max_length: 1, when_full: refuse}
`

func TestActiveMQ(t *testing.T) {
	t.Parallel()
	versions := clients[len(clients)-1:]
	if *full {
		versions = clients
	}
	runClients(t, versions, startActiveMQ)
}

func TestSpillway(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "spillway.yaml")
	must(t, os.WriteFile(config, []byte(policies), 0o600))
	runClients(t, clients, func(ctx context.Context, tb testing.TB) (*broker, error) {
		return startSpillway(ctx, tb, "--config", config)
	})
}

// runClients gives each version of the client a broker and a JVM.
func runClients(t *testing.T, versions []string, start func(context.Context, testing.TB) (*broker, error)) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
			defer cancel()
			b, err := start(ctx, t)
			must(t, err)
			runSuite(ctx, t, b, version, groupsOf(version))
		})
	}
}

func groupsOf(version string) []string {
	if _, err := os.Stat(filepath.Join(classes(version), "Contexts.class")); err == nil {
		return append(slices.Clone(groups), "Contexts")
	}
	return groups
}

// runSuite reports each case as it ends, and does what the cases ask. Harness.java has the other side.
func runSuite(ctx context.Context, t *testing.T, b *broker, version string, groups []string, properties ...string) {
	args := slices.Concat(properties, []string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.apache.activemq.SERIALIZABLE_PACKAGES=java.lang,java.util",
		"-Dbroker=" + b.name, "-Dclient=" + version, "-Dopenwire=" + b.openwire, "-Dstomp=" + b.stomp,
		"-Dcases=" + *cases, fmt.Sprint("-Dfull=", *full), "Suite",
	}, groups)
	java := startJava(ctx, t, version, args...)
	p := &partner{tb: t, broker: b}
	var answering sync.WaitGroup
	defer answering.Wait()

	reported := 0
	for java.out.Scan() {
		fields := strings.SplitN(java.out.Text(), "\t", 3)
		if len(fields) < 3 {
			t.Fatalf("Java wrote %q", java.out.Text())
		}
		kind, name, detail := fields[0], fields[1], strings.ReplaceAll(fields[2], "\f", "\n")
		if kind == "ask" {
			answering.Go(func() {
				request, argument, _ := strings.Cut(detail, "\t")
				outcome := "ok"
				answer, err := p.answer(ctx, request, argument)
				if err != nil {
					outcome, answer = "error", strings.ReplaceAll(err.Error(), "\n", "\f")
				}
				fmt.Fprintf(java.in, "%s\t%s\t%s\n", name, outcome, answer)
			})
			continue
		}
		reported++
		t.Run(name, func(t *testing.T) {
			switch kind {
			case "pass":
				t.Log(detail)
			case "skip":
				t.Skip(detail)
			default:
				t.Error(detail)
			}
		})
	}
	must(t, java.out.Err())
	if err := java.Wait(); err != nil || reported == 0 {
		t.Errorf("Java ended after %d cases: %v", reported, err)
	}
}
