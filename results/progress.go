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
	Target, Stage               string
	Elapsed                     time.Duration
	Sent, Received, Backlog     int64
	BacklogUnknown, NoConsumers bool
}

// ProgressLine shows a run's progress: as one line that is redrawn on a
// terminal, and as a plain line every second anywhere else.
type ProgressLine struct {
	w        io.Writer
	terminal *os.File // nil if w is not one

	latest, shown Progress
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

// Update takes the latest progress, and shows it if it is time to.
func (l *ProgressLine) Update(p Progress) {
	interval := time.Second
	if l.terminal != nil {
		interval /= 5
	}
	if p.Target != l.latest.Target {
		l.shown = Progress{}
	} else if p.Stage != l.latest.Stage && l.latest.Elapsed-l.shown.Elapsed >= interval/5 {
		l.show(l.latest) // so that a line's rates are those of one stage
	}
	if l.latest = p; p.Elapsed-l.shown.Elapsed >= interval {
		l.show(p)
	}
}

// show gives the rates since the last line.
func (l *ProgressLine) show(p Progress) {
	passed := p.Elapsed - l.shown.Elapsed
	backlog := humanize.Comma(p.Backlog)
	if p.BacklogUnknown {
		backlog = notMeasured
	}
	out := perSecond(float64(p.Received-l.shown.Received) / passed.Seconds())
	if p.NoConsumers {
		out = notMeasured
	}
	line := printable(fmt.Sprintf("%5.1fs  %-6s in %12s  out %12s  backlog %9s  %s",
		p.Elapsed.Seconds(), p.Stage,
		perSecond(float64(p.Sent-l.shown.Sent)/passed.Seconds()),
		out, backlog, p.Target))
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
