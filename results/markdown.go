package results

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// markup matches what Markdown could take for anything but text: inline marks,
// the makings of a bare link, and the start of a list or a rule.
var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|#~&$@]|://|\\bwww\\.|^[-+=]|^\\d+[.)] ")

var punctuation = regexp.MustCompile(`[[:punct:]]`)

func markdownText(text string) string {
	if text == "-" {
		return "–"
	}
	return markup.ReplaceAllStringFunc(strings.TrimSpace(printable(text)), func(match string) string {
		return punctuation.ReplaceAllString(match, `\$0`)
	})
}

type markdown struct{ *bufio.Writer }

// WriteMarkdown writes the reports without their charts.
func WriteMarkdown(w io.Writer, reports []Report) error {
	m := markdown{bufio.NewWriter(w)}
	for _, r := range reports {
		s := r.section()
		m.block("## %s", s.Title)
		m.block("**%s**", s.Verdict)
		for _, caveat := range s.Caveats {
			m.block("- %s", caveat)
		}
		m.block("%s", s.Description)
		m.block("%s", s.Workload)
		m.table(s.Medians)
		m.block("%s", s.Method)
		for _, t := range s.Targets {
			if s.Medians != nil {
				m.block("### %s", t.Name)
				m.table(t.Rounds)
				m.block("%s", t.Shown)
			}
			m.table(t.Stages)
			m.table(t.Latencies)
			m.facts(t.Facts)
		}
		m.block("### %s", "To repeat it")
		if s.Command != "" {
			fmt.Fprintf(m, "    %s\n\n", printable(s.Command))
		}
		m.facts(s.Setup)
	}
	return m.Flush()
}

func (m markdown) block(format, text string) {
	if text != "" {
		fmt.Fprintf(m, format+"\n\n", markdownText(text))
	}
}

func (m markdown) facts(rows [][]string) {
	if len(rows) > 0 {
		m.table(append([][]string{{"", ""}}, rows...))
	}
}

func (m markdown) table(rows [][]string) {
	for i, row := range rows {
		for _, cell := range row {
			fmt.Fprintf(m, "| %s ", markdownText(cell))
		}
		fmt.Fprintln(m, "|")
		if i == 0 {
			fmt.Fprintln(m, strings.Repeat("|---", len(row))+"|")
		}
	}
	if len(rows) > 0 {
		fmt.Fprintln(m)
	}
}
