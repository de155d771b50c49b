package main

import (
	"bufio"
	"fmt"
	"io"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/internal/jsonline"
)

// flushEvery bounds the bytes that are printed before a failure to print is
// noticed, and so those that are not yet acknowledged.
const flushEvery = 1 << 20

// readFlags is shared by the commands that print messages.
type readFlags struct {
	Count    *count `placeholder:"N" help:"Stop after this many messages."`
	Selector string `placeholder:"EXPR" help:"${selector}"`
	JSON     bool   `name:"json" help:"Print each whole message as a line of JSON, which send --json reads."`
}

func (f readFlags) wants(printed count) bool { return f.Count == nil || printed < *f.Count }

type printer struct {
	out       *bufio.Writer
	json      *jsonline.Encoder // nil to print only bodies
	escape    bool
	unflushed int
}

func newPrinter(out io.Writer, json bool) *printer {
	p := &printer{out: bufio.NewWriterSize(out, 64<<10), escape: isTerminal(out)}
	if json {
		p.json = new(jsonline.Encoder)
	}
	return p
}

// print leaves any error for flush, which repeats it.
func (p *printer) print(m *client.Message) {
	line := m.Body
	if p.json != nil {
		line = p.json.Encode(m)
	}
	if p.escape {
		line = []byte(printable(string(line)))
	}
	_, _ = p.out.Write(line)
	_ = p.out.WriteByte('\n')
	p.unflushed += len(line) + 1
}

func (p *printer) flush() error {
	p.unflushed = 0
	if err := p.out.Flush(); err != nil {
		return fmt.Errorf("cannot print: %w", err)
	}
	return nil
}
