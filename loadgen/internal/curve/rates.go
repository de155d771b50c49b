package curve

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	numberPattern = regexp.MustCompile(`^\+?\d[\d.,]*(?:[eE][+-]?\d+)?$|^[.,]\d+$`)
	// Grafana's formatted data has a multiplier and a unit: 1.20K req/s.
	ratePattern = regexp.MustCompile(`^\+?([\d.,][\d.,' ’]*?(?:[eE][+-]?\d+)?) ?(k|K|M|Mil)?(?: ?([a-zA-Z]*/(?:s|sec|m|min|h)|[a-z]{1,3}p[sm]))?$`)
	perMinute   = regexp.MustCompile(`(?i)(?:/|per[ _])(?:m|min|minute)\b|\b[rmo]pm\b`)
	perHour     = regexp.MustCompile(`(?i)(?:/|per[ _])(?:h|hr|hour)\b`)

	withPoint = regexp.MustCompile(`^(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d*)(?:\.\d*)?(?:[eE][+-]?\d+)?$`)
	swapMarks = strings.NewReplacer(".", ",", ",", ".")
	dropGaps  = strings.NewReplacer(" ", "", "'", "", "’", "")
)

func isNumber(cell string) bool { return numberPattern.MatchString(cell) }

func isGap(cell string) bool {
	return slices.Contains([]string{"", "-", "null", "nan", "n/a", "#n/a", "na", "undefined", "no data"}, strings.ToLower(cell))
}

func parseNumber(text string, decimalComma bool) (float64, bool) {
	if text = dropGaps.Replace(strings.TrimPrefix(text, "+")); decimalComma {
		text = swapMarks.Replace(text)
	}
	n, err := strconv.ParseFloat(strings.ReplaceAll(text, ",", ""), 64)
	return n, err == nil && withPoint.MatchString(text)
}

func (t *table) rates(column int) ([]float64, error) {
	return t.numbers(column, "a rate such as 1500 or 1.5K req/s", func(cell string, decimalComma bool) (float64, bool) {
		m := ratePattern.FindStringSubmatch(cell)
		if m == nil {
			return 0, false
		}
		n, ok := parseNumber(m[1], decimalComma)
		n *= map[string]float64{"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6}[m[2]]
		switch unit := cmp.Or(m[3], t.header.cell(column)); {
		case perMinute.MatchString(unit):
			n /= 60
		case perHour.MatchString(unit):
			n /= 3600
		}
		return n, ok
	})
}

// numbers reads a column with a decimal point and with a decimal comma. Where
// both work and differ, only commas between the cells settle it.
func (t *table) numbers(column int, what string, parse func(cell string, decimalComma bool) (float64, bool)) ([]float64, error) {
	point, comma, err := readBothWays(t.rows, column, what, parse)
	if err != nil || comma == nil {
		return point, err
	}
	if point == nil {
		return comma, nil
	}
	for i, r := range t.rows {
		if cell := r.cell(column); point[i] != comma[i] && (t.separator != ',' || strings.Contains(cell, ",") && point[i] < 1000) {
			return nil, fmt.Errorf("line %d: %q could be %v or %v; save it without thousands separators, or with two decimals", r.line, cell, point[i], comma[i])
		}
	}
	return point, nil
}

// readBothWays returns nil for a way that some cell does not allow, and an
// error if neither is left.
func readBothWays[T any](rows []row, column int, what string, parse func(cell string, otherWay bool) (T, bool)) (one, other []T, err error) {
	var ways [2][]T
	var failed [2]bool
	for _, r := range rows {
		for i := range ways {
			value, ok := parse(r.cell(column), i == 1)
			if failed[i] = failed[i] || !ok; failed[i] {
				ways[i] = nil
			} else {
				ways[i] = append(ways[i], value)
			}
		}
		if failed[0] && failed[1] {
			return nil, nil, fmt.Errorf("line %d: %.60q is not %s, written like those above it", r.line, r.cell(column), what)
		}
	}
	return ways[0], ways[1], nil
}
