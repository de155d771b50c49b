//go:build interop

package interop

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-mq/spillway/client"
)

func TestJava(t *testing.T) {
	t.Parallel()
	queueAndTopic := []string{"received invoice 1", "shop heard tea costs 3", "till heard tea costs 3"}
	for class, want := range map[string][]string{
		"Classic":    queueAndTopic,
		"Simplified": queueAndTopic,
		"Spring":     {"paid bill 1", "rolled back: the bank is busy"},
	} {
		t.Run(class, func(t *testing.T) {
			b := serve(t, t.TempDir())
			path := built + "java/target/classes:" + built + "java/target/dependency/*"
			got := start(t, nil, "java", "-cp", path, "example."+class, b.urls["tcp"]).finish(0)
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
			b.awaitSettled()
		})
	}
}

func TestWildFly(t *testing.T) {
	t.Parallel()
	ctx, b := bounded(t), serve(t, t.TempDir())
	session := b.dial().Session()
	sold, err := session.Consumer(ctx, client.Topic("sold"))
	must(t, err)
	// More than the adapter has sessions, and waiting before the listener exists.
	bookings, err := session.Producer(ctx, client.Queue("bookings"))
	must(t, err)
	var want, got []string
	for i := range 30 {
		must(t, bookings.Send(ctx, client.Text(fmt.Sprint("A", i))))
		want = append(want, fmt.Sprint("sold A", i))
	}

	site := startWildFly(t, b.urls["tcp"])
	book := func(seat string, status int) {
		response, err := (&http.Client{Timeout: patience}).PostForm(site+"/tickets/book", url.Values{"seat": {seat}})
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode != status {
			t.Fatalf("booking %q got %s, want %d", seat, response.Status, status)
		}
	}
	book("no seat", http.StatusBadRequest)
	for i := range 30 {
		book(fmt.Sprint("B", i), http.StatusAccepted)
		want = append(want, fmt.Sprint("sold B", i))
	}

	for range want {
		m, err := sold.Receive(ctx)
		must(t, err)
		got = append(got, string(m.Body))
	}
	slices.Sort(want)
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	must(t, session.Close())
	b.awaitSettled()
}

var httpListener = regexp.MustCompile(`HTTP listener default listening on (\S+:\d+)`)

// startWildFly returns the URL of a server that has deployed everything.
func startWildFly(t *testing.T, brokerURL string) (site string) {
	homes, err := filepath.Glob(built + "wildfly/target/wildfly-*")
	if len(homes) != 1 {
		t.Fatalf("found the servers %q: %v", homes, err)
	}
	config, err := filepath.Abs("../../wildfly/broker.yml")
	must(t, err)
	base := t.TempDir()
	must(t, os.CopyFS(base, os.DirFS(homes[0]+"/standalone")))
	server := start(t, nil, homes[0]+"/bin/standalone.sh", "--yaml="+config, "-Dbroker.url="+brokerURL,
		"-Djboss.server.base.dir="+base, "-Djboss.http.port=0", "-Djboss.https.port=0", "-Djboss.management.http.port=0")
	for {
		line := server.line()
		t.Log(line)
		if match := httpListener.FindStringSubmatch(line); match != nil {
			site = "http://" + match[1]
		}
		switch {
		case strings.Contains(line, "WFLYSRV0025"): // started
			return site
		case strings.Contains(line, "WFLYSRV0026"):
			t.Fatal("WildFly started with errors")
		}
	}
}
