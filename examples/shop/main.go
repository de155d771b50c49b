// Shop runs a flash sale. Its front takes orders over HTTP into an embedded
// broker, and its worker writes them to PostgreSQL at a pace that the database
// can bear. Either may be killed at any moment; see the README.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spillway-mq/spillway/client"
)

var (
	dir      = flag.String("dir", "shop-data", "the `directory` of the broker's data and socket")
	stock    = flag.Int64("stock", 1000, "how many items are on sale")
	rate     = flag.Float64("rate", 500, "front: the most orders a second that reach the database")
	httpAddr = flag.String("http", "127.0.0.1:8080", "front: the `address` for buyers")
	redisAt  = flag.String("redis", "", "front: Redis, as host:port or the path of a socket")
	database = flag.String("database", "", "worker: PostgreSQL's connection `string`")
)

var orders = client.Queue("orders")

func main() {
	flag.Parse()
	if err := run(); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	socket, err := filepath.Abs(filepath.Join(*dir, "broker.sock"))
	switch {
	case err != nil:
		return err
	case *stock < 1:
		return errors.New("the stock must be at least 1")
	case flag.Arg(0) == "front" && *redisAt != "":
		return runFront(ctx, socket)
	case flag.Arg(0) == "worker" && *database != "":
		return runWorker(ctx, socket)
	}
	return errors.New("usage: shop -redis ADDRESS front, or shop -database STRING worker; -h lists the flags")
}
