package loadgen

import (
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
