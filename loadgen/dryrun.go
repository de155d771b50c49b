package loadgen

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// DryRun checks a target's login and the names that a scenario uses, and writes
// what a run would send. It creates and sends nothing.
func DryRun(ctx context.Context, s Scenario, t Target, w io.Writer) error {
	r, err := newRun(s, t)
	if err != nil {
		return err
	}
	defer r.pacer.timer.close()
	if err = r.open(ctx, true); err == nil {
		err = r.broker.Close()
	}
	if err != nil {
		return errors.New(t.Name + ": " + t.redact(err))
	}
	_, err = w.Write(r.plan())
	return err
}

func (r *run) plan() []byte {
	var out bytes.Buffer
	line := func(label, text string) {
		if strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) }) {
			text = strconv.Quote(text)
		}
		fmt.Fprintf(&out, "%-13s %s\n", label, text)
	}
	list := func(label string, texts []string) {
		for _, text := range texts {
			line(label, text)
			label = ""
		}
	}
	s := &r.scenario
	line("reached", strings.TrimSpace(r.target.Name+" "+r.info.Version))
	list("settings", r.info.Settings)
	list("differs", r.info.Shortfalls)
	if s.usesExisting() {
		line("destinations", strings.Join(r.destinations, ", ")+" (existing: never purged or deleted)")
	} else {
		line("destinations", fmt.Sprintf("%d of its own, named like %s", len(r.destinations), r.destinations[0]))
	}
	if s.Existing.Exchange != "" {
		line("exchange", s.Existing.Exchange)
	}
	if s.Existing.Group != "" {
		line("group", s.Existing.Group)
	}
	line("would send", r.volume())
	line("clients", fmt.Sprintf("producers %d, consumers %d; %s", s.Producers, s.Consumers, strings.Join(append([]string{s.Durability.String()}, s.details()...), "; ")))
	if s.Existing.Exchange != "" && s.Existing.Group != "" && s.Consumers > 0 {
		line("would consume", "every message in the queue "+s.Existing.Group+", whatever its routing key, other senders' too")
	} else if s.usesExisting() && s.Consumers > 0 {
		line("would consume", "every message in those destinations, other senders' too")
	}
	list("note", s.Notes)

	const samples = 3
	c := newComposer(s, r.design, 0, &clock{start: time.Now()})
	for i := range samples {
		batch := c.sample(1)
		line(fmt.Sprint("message ", i+1), "to "+r.destinations[batch.Destination])
		for _, key := range batch.Keys {
			line("  key", string(key))
		}
		for _, h := range slices.Concat(batch.Headers...) {
			line("  header", h.Name+": "+h.Value)
		}
		if s.Body == "" {
			line("  body", fmt.Sprint(len(batch.Bodies[0]), " bytes, random after the audit's header"))
		} else {
			list("  body", strings.Split(string(batch.Bodies[0]), "\n"))
		}
	}
	out.WriteString("\nDRY RUN: nothing was sent\n")
	return out.Bytes()
}

func (r *run) volume() string {
	s := &r.scenario
	count, flooding := r.scheduled(), slices.ContainsFunc(s.Stages, Stage.floods)
	switch {
	case flooding && s.Messages == 0:
		return fmt.Sprintf("as much as the target takes in %v", s.duration())
	case flooding:
		return fmt.Sprintf("up to %s messages at full speed, in at most %v", humanize.Comma(s.Messages), s.duration())
	}
	return fmt.Sprintf("%s messages (%sB) in %v, at up to %s/s", humanize.Comma(count),
		humanize.SIWithDigits(float64(count)*float64(r.design.mean), 1, ""), s.duration(), humanize.Comma(int64(s.peak())))
}
