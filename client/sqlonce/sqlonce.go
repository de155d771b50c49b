// Package sqlonce makes a message take effect once in a SQL database, however
// often it is delivered.
//
// A [Ledger] records the message's id under a unique key, in the same
// transaction as the handler's work. Either both commit or neither does, so a
// redelivery finds the id and does nothing:
//
//	ledger, err := sqlonce.New(db, sqlonce.PostgreSQL, "billing")
//	...
//	err = ledger.CreateTable(ctx)
//	...
//	err = consumer.Listen(ctx, func(m *client.Message) error {
//		return ledger.Do(ctx, m.ID, func(tx *sql.Tx) error {
//			_, err := tx.ExecContext(ctx, "UPDATE ...")
//			return err
//		})
//	})
//
// Acknowledge a message only after [Ledger.Do] returns nil, as Listen does. The
// package works with any database/sql driver, and imports none.
package sqlonce

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spillway-mq/spillway/codec"
)

// maxName is the width of the consumer column. MySQL would cut a longer name
// short, and so take two consumers for one.
const maxName = 255

// Ledger holds the ids of the messages that one consumer has handled. It is
// safe for concurrent use, also by several processes.
type Ledger struct {
	db       *sql.DB
	sql      statements
	consumer string
}

// New returns the ledger of the named consumer, without using the database.
// Workers that share a queue or a subscription must use one name. Subscribers
// that each get a copy of a message must use different ones.
func New(db *sql.DB, dialect Dialect, consumer string) (*Ledger, error) {
	statements, known := dialects[dialect]
	if !known {
		return nil, fmt.Errorf("sqlonce: unknown dialect %q", dialect)
	}
	if consumer == "" || len(consumer) > maxName || !utf8.ValidString(consumer) || strings.ContainsRune(consumer, 0) {
		return nil, fmt.Errorf("sqlonce: a consumer's name must be 1 to %d bytes of text, not %q", maxName, consumer)
	}
	return &Ledger{db: db, sql: statements, consumer: consumer}, nil
}

// CreateTable creates the table that all ledgers share, spillway_handled,
// unless it exists. A program with migrations can use [Dialect.Schema] instead.
func (l *Ledger) CreateTable(ctx context.Context) error {
	for _, statement := range l.sql.schema {
		_, err := l.db.ExecContext(ctx, statement)
		if err != nil {
			// In PostgreSQL, IF NOT EXISTS fails when it loses a race, and then holds.
			_, err = l.db.ExecContext(ctx, statement)
		}
		if err != nil {
			return fmt.Errorf("sqlonce: creating the table: %w", err)
		}
	}
	return nil
}

// Do runs work in a transaction that also records id, unless id is already
// recorded. It returns nil if the work has committed, now or earlier. While
// another worker has the same id in hand, Do waits for its outcome.
//
// After an error, such as a deadlock or a lost connection, it is always safe
// to try again. work must not end tx, and must return any error that tx gives
// it: the database may have rolled back.
func (l *Ledger) Do(ctx context.Context, id codec.ID, work func(tx *sql.Tx) error) error {
	if id == (codec.ID{}) {
		return errors.New("sqlonce: the message has no id; only a received one does")
	}
	if id.Stream != (codec.StreamID{}) {
		id.Text = "" // a sender can copy another's text, but not another user's stream
	}
	tx, err := l.db.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("sqlonce: beginning a transaction: %w", err)
	}
	defer func() { _ = tx.Rollback() }()

	// The id goes in first, so that its key's lock keeps a rival from the work.
	recorded, err := rowsAffected(tx.ExecContext(ctx, l.sql.record, l.consumer, id.String(), time.Now().UnixMilli()))
	if err != nil {
		return fmt.Errorf("sqlonce: recording %v: %w", id, err)
	}
	if recorded == 0 {
		return nil
	}
	if err := work(tx); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("sqlonce: committing %v: %w", id, err)
	}
	return nil
}

// Prune forgets the ids that this consumer recorded before a time, and returns
// their number. A forgotten message would take effect again, so keep ids for
// longer than one can wait in the broker, its dead-letter queue or a backup.
func (l *Ledger) Prune(ctx context.Context, before time.Time) (int64, error) {
	pruned, err := rowsAffected(l.db.ExecContext(ctx, l.sql.prune, l.consumer, before.UnixMilli()))
	if err != nil {
		return 0, fmt.Errorf("sqlonce: pruning: %w", err)
	}
	return pruned, nil
}

func rowsAffected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
