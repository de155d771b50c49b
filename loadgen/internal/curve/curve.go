// Package curve reads a rate over time from CSV, as Grafana or a spreadsheet
// saves it.
package curve

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 32 << 20

// Point is a rate, in events a second, at a time since the first point.
type Point struct {
	At   time.Duration
	Rate float64
}

type row struct {
	line  int
	cells []string
}

func (r row) cell(i int) string {
	if i < len(r.cells) {
		return r.cells[i]
	}
	return ""
}

// table is a file's data, without its titles, blank rows and totals.
type table struct {
	separator rune
	header    row // it may have no cells
	rows      []row
	time      int
}

// Read returns at least two points, in order of time. column names the rates,
// and may be empty if there is only one candidate. A row with no rate is left out.
func Read(r io.Reader, column string) ([]Point, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileSize {
		return nil, errors.New("it is over the limit of 32 MiB")
	}
	t := findTable(text)
	if len(t.rows) < 2 {
		return nil, errors.New("it needs at least two rows with a time and a rate, such as 2027-01-04 12:00:00,1500")
	}
	rate, err := t.rateColumn(column)
	if err != nil {
		return nil, err
	}
	t.rows = slices.DeleteFunc(t.rows, func(r row) bool { return isGap(r.cell(rate)) })
	times, err := t.times()
	if err != nil {
		return nil, err
	}
	rates, err := t.rates(rate)
	if err != nil {
		return nil, err
	}
	return t.points(times, rates)
}

func (t *table) points(times []time.Duration, rates []float64) ([]Point, error) {
	if len(times) < 2 {
		return nil, errors.New("fewer than two of its rows have a rate")
	}
	order := make([]int, len(times))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(times[a], times[b]) })
	var points []Point
	for n, i := range order {
		p := Point{times[i] - times[order[0]], rates[i]}
		switch {
		case n == 0 || p.At > points[len(points)-1].At:
			points = append(points, p)
		case p != points[len(points)-1]:
			return nil, fmt.Errorf("line %d: the time %q has another rate on line %d; export one series, with times to the second",
				t.rows[i].line, t.rows[i].cell(t.time), t.rows[order[n-1]].line)
		}
	}
	if len(points) < 2 {
		return nil, errors.New("all of its rows have the same time")
	}
	return points, nil
}

// findTable takes the separator that gives the most rows of data.
func findTable(text []byte) (best table) {
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	most := 0
	for _, separator := range "\t;|," { // a comma is last, as it may be a decimal one
		rows := splitRows(text, separator)
		if column, n := timeColumn(rows); n > most {
			best, most = cutTable(rows, column), n
			best.separator = separator
		}
	}
	return best
}

func splitRows(text []byte, separator rune) (rows []row) {
	in := csv.NewReader(bytes.NewReader(text))
	in.Comma, in.FieldsPerRecord, in.LazyQuotes, in.TrimLeadingSpace = separator, -1, true, separator != '\t'
	for {
		cells, err := in.Read()
		if err != nil { // with lazy quotes and any number of fields, only the end
			return rows
		}
		for i, cell := range cells {
			cells[i] = strings.Join(strings.Fields(strings.Trim(strings.TrimSpace(cell), `"'=`)), " ")
		}
		if line, _ := in.FieldPos(0); slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) && !strings.HasPrefix(cells[0], "#") {
			rows = append(rows, row{line, cells})
		}
	}
}

// timeColumn prefers dates and clock times, then a heading about time, then the
// first column of numbers. It returns how many rows have a value there.
func timeColumn(rows []row) (column, count int) {
	const maxColumns = 64
	var clocks, numbers, named [maxColumns]int
	for _, r := range rows {
		for i, cell := range r.cells[:min(len(r.cells), maxColumns)] {
			switch {
			case len(r.cells) < 2:
			case isNumber(cell):
				numbers[i]++
			case isClock(cell):
				clocks[i]++
			case clocks[i]+numbers[i] == 0 && timeHeading.MatchString(cell):
				named[i] = 1
			}
		}
	}
	best := 0
	for i := range maxColumns {
		if score := 4*min(clocks[i]/2, 1) + 2*named[i] + 1; clocks[i]+numbers[i] >= 2 && score > best {
			column, count, best = i, clocks[i]+numbers[i], score
		}
	}
	return column, count
}

// cutTable keeps every row between the first and the last that has a time, so
// that one which cannot be read is reported and not skipped.
func cutTable(rows []row, column int) table {
	isData := func(r row) bool { return len(r.cells) > 1 && (isNumber(r.cell(column)) || isClock(r.cell(column))) }
	startsWithDigit := func(r row) bool { return strings.IndexAny(r.cell(column), "0123456789") == 0 && len(r.cells) > 1 }
	first, last := slices.IndexFunc(rows, isData), len(rows)-1
	for first > 0 && startsWithDigit(rows[first-1]) {
		first--
	}
	for !isData(rows[last]) && !startsWithDigit(rows[last]) {
		last--
	}
	t := table{time: column}
	for _, r := range rows[:first] { // a row of units may follow the names
		if len(r.cells) > 1 && (t.header.cells == nil || !timeHeading.MatchString(t.header.cell(column)) || timeHeading.MatchString(r.cell(column))) {
			t.header = r
		}
	}
	t.rows = slices.DeleteFunc(rows[first:last+1], func(r row) bool { return slices.Equal(r.cells, t.header.cells) })
	return t
}

func (t *table) rateColumn(name string) (int, error) {
	var candidates []int
	var names []string
	for i := range max(len(t.header.cells), len(t.rows[0].cells)) {
		hasRate := slices.ContainsFunc(t.rows, func(r row) bool { return ratePattern.MatchString(r.cell(i)) && !isClock(r.cell(i)) })
		switch heading := t.header.cell(i); {
		case i == t.time:
		case name != "" && strings.EqualFold(heading, strings.Join(strings.Fields(name), " ")):
			return i, nil
		case hasRate && (t.header.cells == nil || heading != "" || i > t.time): // not an index that has no name
			candidates, names = append(candidates, i), append(names, fmt.Sprintf("%.40q", heading))
		}
	}
	switch {
	case len(candidates) == 0:
		return 0, errors.New("it has times, but no column of rates")
	case name != "":
		return 0, fmt.Errorf("it has no column %q; its rates are under %s", name, strings.Join(names, ", "))
	case len(candidates) > 1:
		return 0, fmt.Errorf("it has several columns of numbers (%s); name one with column", strings.Join(names, ", "))
	}
	for _, r := range t.rows {
		if extra := strings.Join(r.cells[min(max(candidates[0], t.time, len(t.header.cells)-1)+1, len(r.cells)):], ""); isNumber(extra) {
			return 0, fmt.Errorf("line %d has more numbers than the others; put a number with a comma in quotes", r.line)
		}
	}
	return candidates[0], nil
}
