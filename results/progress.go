package results

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

// Progress is how a run stands.
type Progress struct {
	Target, Stage           string
	Elapsed                 time.Duration
	Sent, Received, Backlog int64
}

// ProgressLine shows a run's progress: as one line that is redrawn on a
// terminal, and as a plain line every second anywhere else.
type ProgressLine struct {
	w        io.Writer
	terminal *os.File // nil if w is not one
	shown    Progress
}

// NewProgressLine returns a ProgressLine that writes to w.
func NewProgressLine(w io.Writer) *ProgressLine {
	l := &ProgressLine{w: w}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		l.terminal = file
	}
	return l
}

const eraseLine = "\r\x1b[K"

// Update shows p, if it is time to, with the rates since the last one shown.
func (l *ProgressLine) Update(p Progress) {
	if p.Target != l.shown.Target {
		l.shown = Progress{Target: p.Target}
	}
	interval, passed := time.Second, p.Elapsed-l.shown.Elapsed
	if l.terminal != nil {
		interval /= 5
	}
	if passed < interval {
		return
	}
	line := printable(fmt.Sprintf("%5.1fs  %-6s in %12s  out %12s  backlog %9s  %s",
		p.Elapsed.Seconds(), p.Stage,
		perSecond(float64(p.Sent-l.shown.Sent)/passed.Seconds()),
		perSecond(float64(p.Received-l.shown.Received)/passed.Seconds()),
		humanize.Comma(p.Backlog), p.Target))
	l.shown = p
	if l.terminal == nil {
		fmt.Fprintln(l.w, line)
		return
	}
	if width, _, err := term.GetSize(int(l.terminal.Fd())); err == nil && width > 1 {
		line = fmt.Sprintf("%.*s", width-1, line) // a line that wraps cannot be redrawn
	}
	fmt.Fprint(l.w, eraseLine, line)
}

// Clear removes the line from a terminal.
func (l *ProgressLine) Clear() {
	if l.terminal != nil {
		fmt.Fprint(l.w, eraseLine)
	}
}
