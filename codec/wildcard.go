package codec

import "strings"

// IsPattern reports whether d's name has a wildcard.
func (d Destination) IsPattern() bool { return strings.ContainsAny(d.Name, "*>") }

// ValidatePattern is [Destination.Validate] for a name that may have
// wildcards: between dots, "*" is any one part, and a last ">" any number of them.
func (d Destination) ValidatePattern() error {
	if !d.IsPattern() || d.Kind.IsTemporary() {
		return d.Validate()
	}
	parts := strings.Split(d.Name, ".")
	for i, part := range parts {
		if part == "*" || part == ">" && i == len(parts)-1 {
			parts[i] = "x"
		}
	}
	if (Destination{d.Kind, strings.Join(parts, ".")}).Validate() != nil {
		return d.Validate()
	}
	return nil
}

// Matches reports whether d, as a pattern, covers other. "a.>" covers "a" too.
func (d Destination) Matches(other Destination) bool {
	pattern, name, morePattern, moreName := d.Name, other.Name, true, true
	for d.Kind == other.Kind && morePattern {
		var wanted, part string
		if wanted, pattern, morePattern = strings.Cut(pattern, "."); wanted == ">" {
			return true
		} else if !moreName {
			return false
		}
		if part, name, moreName = strings.Cut(name, "."); wanted != part && (wanted != "*" || part == ">") {
			return false
		}
	}
	return d.Kind == other.Kind && !moreName
}

// Overlaps reports whether some name matches both of two patterns.
func (d Destination) Overlaps(other Destination) bool {
	a, b, moreA, moreB := d.Name, other.Name, true, true
	for d.Kind == other.Kind && (moreA || moreB) {
		var partA, partB string
		ended := !moreA || !moreB
		partA, a, moreA = strings.Cut(a, ".")
		partB, b, moreB = strings.Cut(b, ".")
		if partA == ">" || partB == ">" {
			return true
		} else if ended || partA != partB && partA != "*" && partB != "*" {
			return false
		}
	}
	return d.Kind == other.Kind
}
