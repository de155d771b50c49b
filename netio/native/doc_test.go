package native_test

import (
	"bytes"
	"encoding/hex"
	"io"
	"os"
	"strings"
	"testing"

	wire "github.com/spillway-mq/spillway/netio/internal/wiretest"
)

func TestTheExampleInTheSpecification(t *testing.T) {
	doc, err := os.ReadFile("../../docs/protocol.md")
	wire.Must(t, err)
	_, example, _ := strings.Cut(string(doc), "```\n")
	example, _, _ = strings.Cut(example, "```")
	if example == "" {
		t.Fatal("there is no example")
	}
	c := wire.Start(t, wire.Options{Transport: wire.TCP}).Dial()
	const commentColumn = 60
	var from byte
	for line := range strings.Lines(example) {
		if line[0] != ' ' {
			from = line[0]
		}
		want, err := hex.DecodeString(strings.ReplaceAll(line[1:commentColumn], " ", ""))
		wire.Must(t, err)
		if from == '>' {
			c.Send(want)
			continue
		}
		got := make([]byte, len(want))
		if _, err := io.ReadFull(c.Conn, got); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %x (%v) for\n%s", got, err, line)
		}
	}
}
