package sqlonce_test

import (
	"strings"
	"testing"

	"github.com/spillway-mq/spillway/client/sqlonce"
	"github.com/spillway-mq/spillway/codec"
)

// The tests on real databases are in examples/sqlonce, whose module has the drivers.

func TestBadArgumentsAreRefusedBeforeTheDatabaseIsUsed(t *testing.T) {
	if _, err := sqlonce.New(nil, "oracle", "billing"); err == nil {
		t.Error("an unknown dialect was taken")
	}
	for _, name := range []string{"", strings.Repeat("x", 256), "\xff", "a\x00b"} {
		if _, err := sqlonce.New(nil, sqlonce.MySQL, name); err == nil {
			t.Errorf("the name %q was taken", name)
		}
	}
	ledger, err := sqlonce.New(nil, sqlonce.SQLite, "billing")
	if err != nil {
		t.Fatal(err)
	}
	if err := ledger.Do(t.Context(), codec.ID{}, nil); err == nil {
		t.Error("a message with no id was taken")
	}
}
