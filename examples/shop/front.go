package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func runFront(ctx context.Context, socket string) error {
	if err := os.MkdirAll(*dir, 0o700); err != nil {
		return err
	}
	broker, err := spillway.Start(spillway.Config{
		DataDir: filepath.Join(*dir, "broker"),
		Listen:  []string{"unix:" + socket},
		Policies: []spillway.Policy{{
			Destination: orders,
			// A buyer with as many ahead as there are items cannot get one.
			MaxLength:      *stock,
			RefuseWhenFull: true,
			RateLimit:      *rate,
			DedupWindow:    24 * time.Hour, // longer than the sale
			MaxDeliveries:  -1,             // an order outwaits any outage of the database
		}},
	})
	if err != nil {
		return err
	}
	defer broker.Close()
	conn, err := broker.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	producer, err := conn.Session().Producer(ctx, orders)
	if err != nil {
		return err
	}
	f := front{producer, &redis.Pool{MaxIdle: 256, Dial: dialRedis}}
	defer f.redis.Close()

	listener, err := net.Listen("tcp", *httpAddr)
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /orders/{buyer}", f.order)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func dialRedis() (redis.Conn, error) {
	network := "tcp"
	if filepath.IsAbs(*redisAt) {
		network = "unix"
	}
	return redis.Dial(network, *redisAt, redis.DialConnectTimeout(time.Second), redis.DialReadTimeout(time.Second))
}

type front struct {
	producer *client.Producer
	redis    *redis.Pool
}

var validBuyer = regexp.MustCompile(`^[\w.@-]{1,64}$`)

func (f front) order(w http.ResponseWriter, r *http.Request) {
	buyer := r.PathValue("buyer")
	if !validBuyer.MatchString(buyer) {
		http.Error(w, "a buyer is 1 to 64 letters, digits or any of _.@-", http.StatusBadRequest)
		return
	}
	if f.ask("SISMEMBER", buyer) {
		fmt.Fprintln(w, "you have already ordered")
		return
	}
	m := client.Text(buyer)
	m.DedupKey = buyer // for the repeats that Redis misses
	switch err := f.producer.Send(r.Context(), m); {
	case errors.Is(err, client.ErrFull):
		http.Error(w, "sold out", http.StatusGone)
	case err != nil:
		log.Print(err)
		http.Error(w, "please try again", http.StatusServiceUnavailable)
	default:
		// Only now: marked before the send, a crash would leave a buyer with a mark and no order.
		f.ask("SADD", buyer)
		w.WriteHeader(http.StatusAccepted)
		fmt.Fprintln(w, "your order is in line")
	}
}

// ask runs a command on Redis's set of buyers. The sale can go on without it.
func (f front) ask(command, buyer string) bool {
	conn := f.redis.Get()
	defer conn.Close()
	yes, err := redis.Bool(conn.Do(command, "shop:buyers", buyer))
	if err != nil {
		log.Print("redis: ", err)
	}
	return yes
}
