// Sidecar embeds a broker, hands each line of its input to the Python workers
// that connect to it, and prints their results.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

var listen = flag.String("listen", "127.0.0.1:7420", "where the workers connect")

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	input, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	broker, err := spillway.Start(spillway.Config{InMemory: true, Listen: []string{*listen}})
	if err != nil {
		return err
	}
	defer broker.Close()
	fmt.Println("listening on", broker.URLs()[0])
	conn, err := broker.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	session := conn.Session()

	jobs, err := session.Producer(ctx, client.Queue("jobs"))
	if err != nil {
		return err
	}
	pending := 0
	for line := range strings.Lines(string(input)) {
		if err := jobs.Send(ctx, client.Text(strings.TrimSuffix(line, "\n"))); err != nil {
			return err
		}
		pending++
	}

	results, err := session.Consumer(ctx, client.Queue("results"))
	if err != nil {
		return err
	}
	for range pending {
		m, err := results.Receive(ctx)
		if err != nil {
			return err
		}
		fmt.Printf("%s\n", m.Body)
	}
	return nil
}
