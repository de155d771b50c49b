package loadgen

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Rate is a number of messages a second, or Max.
type Rate int64

// Max is as fast as the target goes.
const Max Rate = -1

// UnmarshalText reads a count such as 50000, 50k or 1.5M, or "max".
func (r *Rate) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "max") {
		*r = Max
		return nil
	}
	n, err := ParseCount(strings.TrimSuffix(string(text), "/s"))
	if err != nil {
		return fmt.Errorf("%q is not a rate: write messages a second, like 50000, 50k or 1.5M, or max", text)
	}
	*r = Rate(n)
	return nil
}

// A bare "20.000" or "1,500" means different numbers in different countries, so
// a comma is never accepted, and a point only before a multiplier.
var countPattern = regexp.MustCompile(`^(?:(\d[\d_]*)|(\d+(?:\.\d+)?) ?([kKM]))$`)

// ParseCount reads a whole number such as 50000, 50k or 1.5M.
func ParseCount(text string) (int64, error) {
	if m := countPattern.FindStringSubmatch(text); m != nil {
		n, err := strconv.ParseFloat(strings.ReplaceAll(m[1], "_", "")+m[2], 64)
		n *= map[string]float64{"": 1, "k": 1e3, "K": 1e3, "M": 1e6}[m[3]]
		if err == nil && n <= 1<<53 {
			return int64(math.Round(n)), nil
		}
	}
	return 0, fmt.Errorf("%q is not a whole number like 50000, 50k or 1.5M", text)
}

// ParseBytes reads a size such as 100, 1KiB or 1.5MB. It refuses "1,5GiB" and
// "1.000", which mean different sizes in different countries.
func ParseBytes(text string) (int64, error) {
	n, err := humanize.ParseBytes(text)
	fractionOfByte := strings.Contains(text, ".") && strings.Trim(text, "0123456789. Bb") == ""
	if err != nil || n > math.MaxInt64 || strings.Contains(text, ",") || fractionOfByte {
		return 0, fmt.Errorf("%q is not a size like 100, 1KiB or 1.5MB", text)
	}
	return int64(n), nil
}

func (r Rate) String() string {
	if r == Max {
		return "max"
	}
	return strconv.FormatInt(int64(r), 10)
}

func parseInt(text string) (int, error) {
	n, err := ParseCount(text)
	return int(n), err
}

func parseRate(text string) (r Rate, err error) {
	err = r.UnmarshalText([]byte(text))
	return r, err
}

func parseLimit(text string) (int64, error) {
	n, err := ParseCount(text)
	if err == nil && n == 0 {
		err = errors.New("a limit must be at least 1: the run ends on reaching it")
	}
	return n, err
}

// parseFactor reads a number such as 2, 0.5 or 10x.
func parseFactor(text string) (float64, error) {
	n, err := strconv.ParseFloat(strings.TrimRight(text, "xX "), 64)
	if err != nil || !(n >= 0 && n <= 1e15) {
		return 0, fmt.Errorf("%q is not a number like 2 or 0.5", text)
	}
	return n, nil
}

// Allowance is a number of messages, or a percentage of them.
type Allowance struct {
	Count   int64
	Percent float64
}

func parseAllowance(text string) (a Allowance, err error) {
	if number, isPercent := strings.CutSuffix(text, "%"); isPercent {
		a.Percent, err = parseFactor(number)
	} else {
		a.Count, err = ParseCount(text)
	}
	if err != nil || a.Percent > 100 {
		return a, fmt.Errorf("%q is neither a count like 100 nor a percentage like 0.1%%", text)
	}
	return a, nil
}

func (a Allowance) String() string {
	if a.Percent > 0 {
		return decimal(a.Percent) + "%"
	}
	return strconv.FormatInt(a.Count, 10)
}

func (a Allowance) allows(n, of int64) bool {
	return n <= a.Count || float64(n) <= a.Percent/100*float64(of)
}
