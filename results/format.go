package results

import (
	"fmt"
	"math"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
)

const notMeasured = "not measured"

// Micros formats microseconds to three digits, in a unit that suits them.
func Micros(us float64) string {
	switch {
	case us < 999.5:
		return fmt.Sprintf("%.0f µs", us)
	case us < 999_500:
		return threeDigits(us/1e3) + " ms"
	}
	return threeDigits(us/1e6) + " s"
}

func threeDigits(x float64) string {
	switch {
	case x < 0.1 && x > 0:
		return fmt.Sprintf("%.2g", x)
	case x < 9.995:
		return fmt.Sprintf("%.2f", x)
	case x < 99.95:
		return fmt.Sprintf("%.1f", x)
	}
	return fmt.Sprintf("%.0f", x)
}

func seconds(s float64) string      { return Micros(s * 1e6) }
func perSecond(rate float64) string { return humanize.Comma(int64(math.Round(rate))) + "/s" }
func byteCount(n int64) string      { return humanize.IBytes(uint64(n)) }

func size(bytes float64) string { return byteCount(int64(bytes)) }

func nanos(ns float64) string {
	if ns < 999.5 {
		return threeDigits(ns) + " ns"
	}
	return threeDigits(ns/1e3) + " µs"
}

func ifMeasured[T any](value *T, format func(T) string) string {
	if value == nil {
		return notMeasured
	}
	return format(*value)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// printable keeps text from a file, a URL or a broker from steering a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
}

// page takes rows of cells, which a terminal, Markdown and HTML each lay out in their own way.
type page struct{ rows *[][]string }

// rowsOf returns the rows that fill writes.
func rowsOf(fill func(page)) (rows [][]string) {
	fill(page{&rows})
	return rows
}

func (p page) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = printable(cell)
	}
	*p.rows = append(*p.rows, cells)
}

// list writes one row per item, with the label on the first.
func (p page) list(label string, items []string) {
	for _, item := range items {
		p.row(label, item)
		label = ""
	}
}
