//go:build linux

// Package sqlonce_test tests client/sqlonce on real databases. It is in this
// module so that their drivers stay out of Spillway's.
package sqlonce_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/client/sqlonce"
	"github.com/spillway-mq/spillway/examples/internal/servers"
)

var must = servers.Must

func TestPostgreSQL(t *testing.T) {
	t.Parallel()
	suite(t, sqlonce.PostgreSQL, servers.Open(t, "postgres", servers.PostgreSQL(t)))
}

func TestMySQL(t *testing.T) {
	t.Parallel()
	// clientFoundRows changes what some statements count as an affected row.
	suite(t, sqlonce.MySQL, servers.Open(t, "mysql", servers.MySQL(t)+"?clientFoundRows=true"))
}

func TestSQLite(t *testing.T) {
	t.Parallel()
	suite(t, sqlonce.SQLite, servers.Open(t, "sqlite", filepath.Join(t.TempDir(), "db")+"?_pragma=busy_timeout(10000)"))
}

type fixture struct {
	*testing.T
	db      *sql.DB
	dialect sqlonce.Dialect
}

func (f fixture) ledger(name string) *sqlonce.Ledger {
	ledger, err := sqlonce.New(f.db, f.dialect, name)
	must(f.T, err)
	return ledger
}

func (f fixture) expectEffects(want int) {
	f.Helper()
	var got int
	must(f.T, f.db.QueryRow("SELECT COUNT(*) FROM effects").Scan(&got))
	if got != want {
		f.Fatalf("the work took effect %d times, want %d", got, want)
	}
}

func (f fixture) do(ledger *sqlonce.Ledger, seq uint64) {
	f.Helper()
	must(f.T, ledger.Do(f.Context(), id(seq), effect))
}

func id(seq uint64) client.ID { return client.ID{Stream: [16]byte{1}, Seq: seq} }

func effect(tx *sql.Tx) error {
	_, err := tx.Exec("INSERT INTO effects VALUES (1)")
	return err
}

func together(n int, f func() error) error {
	var group errgroup.Group
	for range n {
		group.Go(f)
	}
	return group.Wait()
}

func suite(t *testing.T, dialect sqlonce.Dialect, db *sql.DB) {
	_, err := db.Exec("CREATE TABLE effects (n INT NOT NULL)")
	must(t, err)
	first := fixture{t, db, dialect}.ledger("first")
	if err := first.Do(t.Context(), id(1), effect); err == nil {
		t.Fatal("a missing table passed for a duplicate")
	}
	must(t, together(8, func() error { return first.CreateTable(t.Context()) }))

	for name, test := range map[string]func(fixture, *sqlonce.Ledger){
		"a redelivery does nothing":    redelivery,
		"consumers are independent":    independence,
		"a copied text hides nothing":  copiedText,
		"a failure records nothing":    failure,
		"rivals do the work once":      rivals,
		"pruning forgets only the old": pruning,
	} {
		t.Run(name, func(t *testing.T) {
			_, err := db.Exec("DELETE FROM effects")
			must(t, err)
			f := fixture{t, db, dialect}
			test(f, f.ledger(name))
		})
	}
}

func redelivery(f fixture, ledger *sqlonce.Ledger) {
	for _, seq := range []uint64{1, 1, math.MaxUint64, math.MaxUint64 - 1, 1, math.MaxUint64} {
		f.do(ledger, seq)
	}
	f.expectEffects(3)
}

func copiedText(f fixture, ledger *sqlonce.Ledger) {
	must(f.T, ledger.Do(f.Context(), client.ID{Stream: [16]byte{2}, Text: id(1).String()}, effect))
	f.do(ledger, 1)
	f.expectEffects(2)
}

func independence(f fixture, _ *sqlonce.Ledger) {
	long := strings.Repeat("é", 127)
	names := []string{"mail", "Mail", "mail ", "maíl", `'; -- $1 ? \`, long + "a", long + "b"}
	for _, name := range names {
		f.do(f.ledger(name), 1)
		f.do(f.ledger(name), 1)
	}
	f.expectEffects(len(names))
}

func failure(f fixture, ledger *sqlonce.Ledger) {
	for name, fail := range map[string]func(tx *sql.Tx, cancel func()) error{
		"an error": func(*sql.Tx, func()) error { return errors.New("declined") },
		"a panic":  func(*sql.Tx, func()) error { panic("bug") },
		"a cancelled commit": func(_ *sql.Tx, cancel func()) error { //nolint:unparam // the map fixes its type
			cancel()
			return nil // the commit must notice
		},
		"the work's own broken constraint": func(tx *sql.Tx, _ func()) error {
			_, err := tx.Exec("INSERT INTO effects VALUES (NULL)")
			return err
		},
	} {
		err := func() (err error) {
			ctx, cancel := context.WithCancel(f.Context())
			defer cancel()
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("panic: %v", cause)
				}
			}()
			return ledger.Do(ctx, id(1), func(tx *sql.Tx) error {
				must(f.T, effect(tx))
				return fail(tx, cancel)
			})
		}()
		if err == nil {
			f.Errorf("%s was not reported", name)
		}
		f.expectEffects(0)
	}
	f.do(ledger, 1)
	f.expectEffects(1)
}

func rivals(f fixture, ledger *sqlonce.Ledger) {
	const messages = 30
	var runs atomic.Int64
	must(f.T, together(6, func() (err error) {
		for seq := uint64(0); seq < messages && err == nil; seq++ {
			err = ledger.Do(f.Context(), id(seq), func(tx *sql.Tx) error {
				runs.Add(1)
				return effect(tx)
			})
		}
		return err
	}))
	f.expectEffects(messages)
	if runs.Load() != messages {
		f.Errorf("the work ran %d times for %d messages", runs.Load(), messages)
	}
}

func pruning(f fixture, ledger *sqlonce.Ledger) {
	other := f.ledger("other")
	f.do(ledger, 1)
	f.do(other, 1)
	_, err := f.db.Exec("UPDATE spillway_handled SET handled_at_ms = handled_at_ms - 7200000")
	must(f.T, err)
	f.do(ledger, 2)
	if pruned, err := ledger.Prune(f.Context(), time.Now().Add(-time.Hour)); pruned != 1 || err != nil {
		f.Fatalf("pruned %d ids, want 1: %v", pruned, err)
	}
	f.do(other, 1)
	f.do(ledger, 2)
	f.expectEffects(3)
	f.do(ledger, 1)
	f.expectEffects(4)
}
