package codec

import (
	"slices"
	"testing"
)

func TestPatternsOverlapIfSomeNameMatchesBoth(t *testing.T) {
	all := []Destination{{Topic, ">"}, {Topic, "a"}}
	for prefixes, depth := []string{""}, 0; depth < 3; depth++ {
		var longer []string
		for _, prefix := range prefixes {
			for _, part := range []string{"a", "b", "*"} {
				all, longer = append(all, Destination{Name: prefix + part}), append(longer, prefix+part+".")
			}
			all = append(all, Destination{Name: prefix + ">"})
		}
		prefixes = longer
	}
	for _, x := range all {
		for _, y := range all {
			want := slices.ContainsFunc(all, func(d Destination) bool { return !d.IsPattern() && x.Matches(d) && y.Matches(d) })
			if x.Overlaps(y) != want {
				t.Errorf("%v and %v overlap: want %t", x, y, want)
			}
		}
	}
}
