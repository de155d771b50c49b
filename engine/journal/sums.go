package journal

import "hash/crc32"

// sumStep is the distance between the prefixes whose checksums are kept.
const sumStep = 256

// rangeSums gives the CRC-32C of any range of some bytes in about a microsecond, so
// that trying every offset of a damaged file for a record takes linear time.
type rangeSums struct {
	bytes    []byte
	prefixes []uint32
	powers   []uint32 // x^(8 * 2^i), modulo the polynomial
}

// newRangeSums borrows b for as long as the result is used.
func newRangeSums(b []byte) *rangeSums {
	s := &rangeSums{bytes: b, prefixes: []uint32{0}}
	for i := 0; (i+1)*sumStep <= len(b); i++ {
		s.prefixes = append(s.prefixes, crc32.Update(s.prefixes[i], castagnoli, b[i*sumStep:][:sumStep]))
	}
	for n, power := len(b), uint32(1<<(31-8)); n > 0; n, power = n>>1, multiply(power, power) {
		s.powers = append(s.powers, power)
	}
	return s
}

// update returns what [crc32.Update] would for the bytes from start to end.
func (s *rangeSums) update(sum uint32, start, end int) uint32 {
	// A checksum is linear in its starting value, which each byte multiplies by x^8.
	difference := sum ^ s.prefix(start)
	for i, power := range s.powers {
		if (end-start)>>i&1 != 0 {
			difference = multiply(difference, power)
		}
	}
	return difference ^ s.prefix(end)
}

func (s *rangeSums) prefix(n int) uint32 {
	return crc32.Update(s.prefixes[n/sumStep], castagnoli, s.bytes[n/sumStep*sumStep:n])
}

// multiply takes polynomials whose highest bit is the term x^0.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}
