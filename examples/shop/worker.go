package main

import (
	"context"
	"database/sql"
	"log"

	_ "github.com/lib/pq"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/client/sqlonce"
)

const schema = `
CREATE TABLE IF NOT EXISTS stock (item TEXT PRIMARY KEY, remaining BIGINT NOT NULL);
CREATE TABLE IF NOT EXISTS orders (buyer TEXT NOT NULL, sold BOOLEAN NOT NULL)`

const sell = `
WITH taken AS (UPDATE stock SET remaining = remaining - 1 WHERE remaining > 0 RETURNING item)
INSERT INTO orders VALUES ($1, EXISTS (SELECT FROM taken))`

func runWorker(ctx context.Context, socket string) error {
	db, err := sql.Open("postgres", *database)
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, `INSERT INTO stock VALUES ('ticket', $1) ON CONFLICT DO NOTHING`, *stock); err != nil {
		return err
	}
	ledger, err := sqlonce.New(db, sqlonce.PostgreSQL, "shop")
	if err != nil {
		return err
	}
	if err := ledger.CreateTable(ctx); err != nil {
		return err
	}

	conn, err := client.Dial(ctx, "unix://"+socket) // it reconnects by itself
	if err != nil {
		return err
	}
	defer conn.Close()
	consumer, err := conn.Session().Consumer(ctx, orders)
	if err != nil {
		return err
	}
	return consumer.Listen(ctx, func(m *client.Message) error {
		// A crash after the commit brings the order back. The ledger then skips it.
		err := ledger.Do(ctx, m.ID, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, sell, string(m.Body))
			return err
		})
		if err != nil {
			log.Print(err)
		}
		return err
	})
}
