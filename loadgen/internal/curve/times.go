package curve

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	timeHeading = regexp.MustCompile(`(?i)time|date|elapsed|offset|^(?:t|ts|ms|s|secs?|seconds?|mins?|minutes?|hours?)$`)
	// A date or a clock time has two numbers with a mark between; a duration has a unit.
	clockPattern = regexp.MustCompile(`\d:\d\d|\d[-/.]\d+[-/.]\d|^\d[\d.]*(?:ms|s|m|h)(?:\d[\d.]*(?:ms|s|m))*$`)
	weekday      = regexp.MustCompile(`^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]* `)
	ordinal      = regexp.MustCompile(`(\d)(?:ST|ND|RD|TH)\b`)
	dateAndClock = regexp.MustCompile(`^(.*?)[ T]?(\d{1,2}:\d\d.*?)?(?: ?(?:UTC|GMT))?$`)
	dateMarks    = strings.NewReplacer("/", " ", "-", " ", ". ", " ", ".", " ")

	// Dates have had their marks turned to spaces.
	plainDates = []string{"", "2006 1 2", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2 Jan 06", "20060102"}
	monthFirst = append([]string{"1 2 2006", "1 2 06"}, plainDates...)
	dayFirst   = append([]string{"2 1 2006", "2 1 06"}, plainDates...)
	clocks     = []string{"15:04:05", "15:04:05Z07:00", "15:04:05Z0700", "15:04:05Z07", "15:04", "15:04Z07:00", "3:04:05PM", "3:04PM", ""}

	headingUnits = []struct {
		*regexp.Regexp
		unit time.Duration
	}{
		{regexp.MustCompile(`(?i)(?:\b|_)(?:ms|millis\w*)\b`), time.Millisecond},
		{regexp.MustCompile(`(?i)(?:\b|_)(?:mins?|minutes?)\b`), time.Minute},
		{regexp.MustCompile(`(?i)(?:\b|_)(?:h|hours?)\b`), time.Hour},
	}
)

func isClock(cell string) bool {
	return len(cell) < 64 && clockPattern.MatchString(cell) && parsesEitherWay(cell)
}

func parsesEitherWay(cell string) bool {
	_, ok := parseMoment(cell, false)
	if !ok {
		_, ok = parseMoment(cell, true)
	}
	return ok
}

// moment is a date, which may be zero, and the time since its midnight in UTC.
type moment struct {
	date  time.Time
	clock time.Duration
}

func parseMoment(cell string, dayIsFirst bool) (moment, bool) {
	if d, err := time.ParseDuration(cell); err == nil {
		return moment{time.Unix(0, 0), d}, true
	}
	text := strings.Join(strings.Fields(strings.ReplaceAll(strings.ToUpper(cell), ", ", " ")), " ")
	parts := dateAndClock.FindStringSubmatch(ordinal.ReplaceAllString(weekday.ReplaceAllString(text, ""), "$1"))
	dates := monthFirst
	if dayIsFirst {
		dates = dayFirst
	}
	date, hasDate := parseAny(dates, strings.TrimSpace(dateMarks.Replace(parts[1])))
	clock, hasClock := parseAny(clocks, strings.ReplaceAll(parts[2], " ", ""))
	if parts[1] == "" {
		date = time.Time{}
	}
	return moment{date, clock.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC))}, hasDate && hasClock && text != ""
}

func parseAny(layouts []string, text string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// times returns each row's time since the first row's.
func (t *table) times() ([]time.Duration, error) {
	if len(t.rows) == 0 {
		return nil, nil
	}
	if !isClock(t.rows[0].cell(t.time)) && isNumber(t.rows[0].cell(t.time)) {
		return t.numericTimes()
	}
	us, european, err := readBothWays(t.rows, t.time, "a time such as 2027-01-04 12:00:00", parseMoment)
	if err != nil {
		return nil, err
	}
	one, other := offsets(us), offsets(european)
	switch {
	case us == nil:
		return other, nil
	case european == nil:
		return one, nil
	}
	for i, r := range t.rows {
		if one[i] != other[i] {
			return nil, fmt.Errorf("line %d: %q could have its day or its month first; save dates as 2027-01-04", r.line, r.cell(t.time))
		}
	}
	return one, nil
}

// offsets takes a clock with no date that falls back by over half a day to have passed midnight.
func offsets(moments []moment) (list []time.Duration) {
	var days time.Duration
	for i, m := range moments {
		if i > 0 && m.date.IsZero() && m.clock < moments[i-1].clock-12*time.Hour {
			days += 24 * time.Hour
		}
		list = append(list, m.date.Sub(moments[0].date)+days+m.clock-moments[0].clock)
	}
	return list
}

// numericTimes reads seconds, unless the heading or the size of the numbers says otherwise.
func (t *table) numericTimes() ([]time.Duration, error) {
	values, err := t.numbers(t.time, "a number of seconds", parseNumber)
	if err != nil {
		return nil, err
	}
	least, most := slices.Min(values), slices.Max(values)
	unit, grain := time.Second, time.Microsecond
	switch {
	case least > 1e17:
		unit = time.Nanosecond
	case least > 1e14:
		unit = time.Microsecond
	case least > 1e11:
		unit = time.Millisecond
	case least > 1e8:
	case least > 36526 && most < 73051 && most-least < 31 && slices.ContainsFunc(values, func(v float64) bool { return v != math.Trunc(v) }):
		unit, grain = 24*time.Hour, time.Second // a spreadsheet's dates, from 2000 to 2100
	default:
		for _, h := range headingUnits {
			if h.MatchString(t.header.cell(t.time)) {
				unit = h.unit
			}
		}
	}
	if (most-least)*float64(unit) > math.MaxInt64/2 {
		return nil, fmt.Errorf("its times, from %v to %v, are too far apart", least, most)
	}
	times := make([]time.Duration, len(values))
	for i, v := range values {
		times[i] = time.Duration((v - least) * float64(unit)).Round(grain)
	}
	return times, nil
}
