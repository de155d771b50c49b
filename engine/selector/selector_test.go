package selector

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/spillway-mq/spillway/codec"
	"github.com/tinylib/msgp/msgp"
)

// encode returns properties as the codec puts them on the wire.
func encode(t testing.TB, properties map[string]any) []byte {
	t.Helper()
	if len(properties) == 0 {
		return nil
	}
	h, err := codec.EncodeHeaders(nil, &codec.Message{Properties: codec.PropertiesOf(properties)})
	if err != nil {
		t.Fatal(err)
	}
	b := codec.AppendMessage(nil, nil, h)
	return b[len(b)-h.Size()+1:] // after the body kind
}

func compile(t testing.TB, text string, options ...Option) *Selector {
	t.Helper()
	s, err := Compile(text, options...)
	if err != nil {
		t.Fatalf("%.200s: %v", text, err)
	}
	return s
}

// outcome tells false from unknown as a user can: by asking for the opposite.
func outcome(t testing.TB, text string, m *Message, options ...Option) string {
	t.Helper()
	is, isNot := compile(t, text, options...).Matches(m), compile(t, "NOT ("+text+")", options...).Matches(m)
	switch {
	case is && isNot:
		return "both"
	case is:
		return "true"
	case isNot:
		return "false"
	}
	return "unknown"
}

// checkOutcomes takes selectors by their outcome, separated by ; or a new line.
func checkOutcomes(t *testing.T, m *Message, table map[string]string, options ...Option) {
	t.Helper()
	for want, texts := range table {
		for text := range strings.FieldsFuncSeq(texts, func(r rune) bool { return r == ';' || r == '\n' }) {
			if got := outcome(t, text, m, options...); got != want {
				t.Errorf("%s is %s, want %s", strings.TrimSpace(text), got, want)
			}
			s := compile(t, text, options...)
			if n := testing.AllocsPerRun(5, func() { onStack := *m; s.Matches(&onStack) }); n != 0 {
				t.Errorf("%s allocates %v times", strings.TrimSpace(text), n)
			}
		}
	}
}

func sample(t testing.TB) *Message {
	return &Message{
		Properties: encode(t, map[string]any{
			"age": int32(17), "b": int8(-3), "s": int16(-300), "big": int64(1) << 40, "f": float32(1.1), "d": 2.5,
			"nan": math.NaN(), "T": true, "F": false, "none": nil, "raw": []byte("UK"), "country": "UK",
			"orders": "2", "phone": "12993", "under": "_foo", "quote": "it's", "empty": "", "größe": "é😀",
			"$_€1": 1, "xpath": 1, "ın": 1, "JMSXGroupSeq": int32(3), strings.Repeat("n", 70): strings.Repeat("v", 300),
		}),
		Type: []byte("car"), Group: []byte{}, Stream: [16]byte{0: 0xab, 15: 1}, Seq: math.MaxUint64,
		TimestampMicros: 1_700_000_000_123_999, DeliveryTimeMicros: 5000, Priority: 7, Persistent: true, Redeliveries: 2,
	}
}

func TestLogic(t *testing.T) {
	checkOutcomes(t, sample(t), map[string]string{
		"true": `T AND T; T OR T; T OR F; T OR U; F OR T; U OR T; NOT F; T OR T AND F; NOT T OR T; NOT age = 3
			tRuE aNd nOt FaLsE; U IS NULL; none IS NULL; raw IS NOT NULL; empty is not null; (age > 1) = T; T <> F`,
		"false": `T AND F; F AND T; F AND F; F AND U; U AND F; F OR F; NOT T; (T OR T) AND F; NOT F AND F; T IS NULL`,
		"unknown": `T AND U; U AND T; U AND U; F OR U; U OR F; U OR U; NOT U; U = U; 1 <> U; U <> 1; U + 1 > 0; none = 1
			age; country; t; (U > 1) = T`,
	})
}

func TestNumbers(t *testing.T) {
	checkOutcomes(t, sample(t), map[string]string{
		"true": `age = 17; age = +17; age = 021; age = 0x11; age = 0B1_0001; age = 17L; age = 17.; age = 1.7E1; age = 17f
			age = 170e-1D; d = 0x1.4p+1; .5 = 0.5; 09.5 = 9.5; 0xE+1 = 15; 0x1F = 31; 1_000 = 1000; b = -3; s = -300
			7 / 2 = 3; -7 / 2 = -3; 7 / 2.0 = 3.5; -7 % 3 = -1; 7.5 % 2 = 1.5; 1 + 2 * 3 = 7; 8 - 4 - 2 = 2; 8 / 4 / 2 = 1
			- -age = +age; 2147483647 + 1 = -2147483648; 2147483647 + 1L = 2147483648; -2147483648 - 1 > 0
			-9223372036854775808 / -1 < 0; 0xFFFFFFFF = -1; 0xFFFFFFFFL = 4294967295; 0xFFFFFFFFFFFFFFFF = -1
			f = 1.1F; f <> 1.1; 16777217 = 16777216F; 9007199254740993 > 9007199254740992; big = 1099511627776
			s * s = 90000; nan <> nan; 0.0 = -0.0; age BETWEEN 17 AND 17 AND T; age NOT BETWEEN 18 AND 19
			age NOT BETWEEN U AND 3`,
		"false": `orders > 1; orders = 2; orders <> 2; 7 <> 'x'; orders + 1 > 0; +orders = '2'; T = 1; raw = raw; raw <> 'x'
			country > orders; T > F; nan = nan; nan >= 0; nan NOT BETWEEN 1 AND 2; orders NOT BETWEEN 5 AND 6
			age BETWEEN 19 AND 15; age BETWEEN U AND 3`,
		"unknown": `7 / 0 > 1; 7 % 0 = 0; 7.0 / 0 > 1; 7 / -0.0 < 1; U BETWEEN 1 AND 2; age BETWEEN 1 AND U`,
	})
}

func TestStrings(t *testing.T) {
	checkOutcomes(t, sample(t), map[string]string{
		"true": `country = 'UK'; 'US' <> country; quote = 'it''s'; empty = ''; country IN ('US', 'UK'); country NOT IN ('Peru')
			age NOT IN ('17'); phone LIKE '12%3'; phone LIKE '%2_9%'; phone NOT LIKE '12_3'; empty LIKE '%%'
			under LIKE '\_%' ESCAPE '\'; under LIKE 'é_f_o' escape 'é'; 'a\b\' LIKE 'a\b\\' ESCAPE '\'; größe LIKE '__'
			größe LIKE '%_😀'; $_€1 = xpath; ın = 1; ` + strings.Repeat("n", 70) + ` LIKE 'v%v'`,
		"false": `country = 'uk'; country IN ('Peru'); country NOT IN ('UK'); age IN ('17'); age LIKE '%'; raw LIKE 'UK'
			phone LIKE '1.*'; phone LIKE '129%993'; phone LIKE '\_%' ESCAPE '\'; empty LIKE '_'; größe LIKE '%___'`,
		"unknown": `Country = 'UK'; U IN ('a'); U NOT IN ('a'); U LIKE '%'; U NOT LIKE '%'`,
	})
}

func TestHeaders(t *testing.T) {
	m := sample(t)
	checkOutcomes(t, m, map[string]string{
		"true": `JMSType = 'car'; JMSCorrelationID IS NULL; JMSXGroupID = ''; JMSXGroupSeq = 3; JMSPriority = 7
			JMSTimestamp = 1700000000123; JMSExpiration = 0; JMSDeliveryTime = 5; JMSDeliveryMode = 'PERSISTENT'
			JMSRedelivered; JMSXDeliveryCount = 3; jmstype IS NULL; JMSMessageID LIKE 'ID:ab%' AND JMSMessageID LIKE '%615'
			JMSMessageID = '` + codec.ID{Stream: m.Stream, Seq: m.Seq}.String() + "'",
	})
	checkOutcomes(t, &Message{MessageID: []byte("ID:host-1"), CorrelationID: []byte("c"), ExpiryMicros: 9000}, map[string]string{
		"true": `JMSMessageID = 'ID:host-1'; JMSCorrelationID = 'c'; JMSExpiration = 9; JMSXGroupID IS NULL
			JMSDeliveryMode = 'NON_PERSISTENT'; NOT JMSRedelivered; JMSXDeliveryCount = 1; a IS NULL`,
	})
}

func TestCoerceStrings(t *testing.T) {
	m := &Message{CorrelationID: []byte("12"), Properties: encode(t, map[string]any{
		"n": "010", "ten": "10", "nine": "9", "x": "-2.5e0", "on": "True", "word": "abc", "i": 5, "empty": "",
		"most": "1.7976931348623157E308", "over": "1.8e308", "wide": "9223372036854775808", "least": "-9223372036854775808",
	})}
	checkOutcomes(t, m, map[string]string{
		"true": `n = 10; n > 3; 3 < n; n = '010'; n <> ten; ten > nine; n / 4 = 2; x = -2.5; on; on = TRUE; i = '5'
			n BETWEEN 9 AND 11; JMSCorrelationID > 11; most > 1e308; wide > 9e18; least + 1 = -9223372036854775807
			'.5' = 0.5; '0e999' = 0; '0.001e311' = 1e308`,
		"false": `word > 3; word <> 3; word = TRUE; on = 1; n = '10'; empty = 0; over > 0; '1e999999999999' = 1; '1e' = 1
			'.' = 0; '0x10' = 16; '1 ' = 1; '-' = 0; 'Inf' <> 1`,
		"unknown": `word; U > 3`,
	}, CoerceStrings())
}

func TestOtherEncodings(t *testing.T) {
	b := msgp.AppendMapHeader(nil, 5)
	b = msgp.AppendInt(msgp.AppendString(b, "a"), 1)
	b = msgp.AppendUint64(msgp.AppendString(b, "u"), math.MaxUint32)
	b = msgp.AppendBytes(msgp.AppendString(b, "raw"), make([]byte, 70_000))
	b = append(b, 0xdb, 0, 0, 0, 1, 's', 0xda, 0, 1, 'v')
	b = msgp.AppendInt(msgp.AppendString(b, "a"), -2)
	checkOutcomes(t, &Message{Properties: b}, map[string]string{"true": "a = -2; u = 4294967295; s = 'v'; a * 2147483647 < 0"})
	if compile(t, "u > 0").Matches(&Message{Properties: b[:len(b)-1]}) {
		t.Error("a truncated map matches")
	}
}

func TestSyntaxErrors(t *testing.T) {
	for _, c := range []struct {
		text     string
		position int
		reason   string
	}{
		{"a =", 4, "found the end"},
		{"é😀 = 1", 2, "unexpected character"},
		{"é = 'x", 5, "closing quote"},
		{"a = '\xff'", 6, "UTF-8"},
		{"(a = 1", 7, "expected )"},
		{"a = 1 b", 7, `found "b"`},
		{"1 < a < 3", 7, "expected AND"},
		{"a + 1", 1, "needs a boolean"},
		{" 'x'", 2, "needs a boolean"},
		{"JMSPriority", 1, "needs a boolean"},
		{"a AND 1", 7, "needs a boolean"},
		{"NOT -a", 5, "needs a boolean"},
		{"a > 'x'", 5, "needs a number"},
		{"a + TRUE = 1", 5, "needs a number"},
		{"a BETWEEN 'a' AND 'b'", 11, "needs a number"},
		{"JMSPriority LIKE '1'", 1, "needs a string"},
		{"a IN ()", 7, "a string"},
		{"a IN ('x', 1)", 12, "a string"},
		{"a LIKE b", 8, "a string"},
		{"a LIKE 'x' ESCAPE ''", 19, "one character"},
		{"a NOT NULL", 7, "BETWEEN, IN or LIKE"},
		{"a IS 1", 6, "expected NULL"},
		{"a = NULL", 5, "IS NULL"},
		{"escape = 1", 1, "expected a name"},
		{"a != 1", 3, "<>"},
		{`a = "x"`, 5, "single quotes"},
		{"a = 1 -- one", 7, "comments"},
		{"a = 08", 5, "not a number"},
		{"a = 1_", 5, "not a number"},
		{"a = 1.5L", 5, "not a number"},
		{"a = 0x", 5, "not a number"},
		{"a = 9223372036854775808", 5, "out of range"},
		{"a = 1e39f", 5, "out of range"},
		{"XPATH '//a'", 1, "ActiveMQ extension"},
		{"a AND xquery '//a'", 7, "ActiveMQ extension"},
		{"REGEX('^a', b)", 1, "ActiveMQ extension"},
		{"JMSDestination = 'q'", 1, "ActiveMQ extension"},
		{"upper(a) = 'A'", 1, "functions"},
		{strings.Repeat("a", MaxLength+1), MaxLength + 1, "limit of 65536"},
		{strings.Repeat("(", MaxLength), MaxNesting + 1, "nesting"},
		{strings.Repeat("NOT ", 5000), 4*MaxNesting + 1, "nesting"},
		{strings.Repeat("+", 5000), MaxNesting + 1, "nesting"},
		{"a LIKE '%" + strings.Repeat("a", MaxLikeStretch) + "_%'", 8, "limit of 256"},
	} {
		s, err := Compile(c.text)
		var e *SyntaxError
		if s != nil || !errors.As(err, &e) || e.Position != c.position || !strings.Contains(e.Reason, c.reason) {
			t.Errorf("%.40q: got %v, want %q at %d", c.text, err, c.reason, c.position)
		}
	}
}

func TestText(t *testing.T) {
	for _, blank := range []string{"", whitespace} {
		if s := compile(t, blank); s != nil || s.String() != "" || !s.Matches(&Message{}) {
			t.Errorf("%q is not the nil selector", blank)
		}
	}
	const text = " a\r\n=\t1\f"
	if got := compile(t, text).String(); got != text {
		t.Errorf("got %q, want %q", got, text)
	}
}

func series(format, separator string, n int) string {
	terms := make([]string, n)
	for i := range terms {
		terms[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(terms, separator)
}

func TestLargeSelectors(t *testing.T) {
	m := &Message{Properties: encode(t, map[string]any{
		"p8": true, "p6999": true, "n": 4999, "s": "v999", "long": strings.Repeat("a", 10_000),
	})}
	checkOutcomes(t, m, map[string]string{
		"true": strings.Join([]string{
			series("p%d", " OR ", fewSlots+1),
			series("p%d", " OR ", manySlots+1),
			series("p%d", " OR ", 7000) + " AND p6999",
			series("(n=%d)", " OR ", 5000),
			"s IN (" + series("'v%d'", ",", 1000) + ")",
			strings.Repeat("1+", 30_000) + "0 = 30000",
			strings.Repeat("(", MaxNesting-2) + "p8" + strings.Repeat(")", MaxNesting-2),
		}, ";"),
		"false": "long LIKE '" + strings.Repeat("%a", 5000) + "%b'; long LIKE '%" + strings.Repeat("a_", 127) + "b%'",
	})
}

func TestConcurrentMatches(t *testing.T) {
	s := compile(t, "odd AND JMSMessageID LIKE '%:1'")
	var group sync.WaitGroup
	for i := range uint64(4) {
		m := &Message{Seq: i, Properties: encode(t, map[string]any{"odd": i%2 == 1})}
		group.Go(func() {
			for range 2000 {
				if s.Matches(m) != (i == 1) {
					t.Errorf("wrong result for message %d", i)
					return
				}
			}
		})
	}
	group.Wait()
}

func FuzzSelector(f *testing.F) {
	for _, text := range []string{
		"age BETWEEN -0x1p2 AND 017L * (b % 2.5e1f)", `größe NOT LIKE '%_\%''%' ESCAPE '\' OR T`,
		"NOT (country IN ('a', 'UK') AND none IS NOT NULL)", "JMSMessageID <> orders OR orders / 0 >= '1e3'",
	} {
		f.Add(text, sample(f).Properties, false)
		f.Add(text, encode(f, map[string]any{"orders": "1.5e3", "age": 1}), true)
	}
	f.Fuzz(func(t *testing.T, text string, properties []byte, coerce bool) {
		var options []Option
		if coerce {
			options = append(options, CoerceStrings())
		}
		s, err := Compile(text, options...)
		if err != nil {
			var e *SyntaxError
			if !errors.As(err, &e) || e.Position < 1 || e.Position > len([]rune(text))+1 {
				t.Fatalf("bad error: %v", err)
			}
			return
		}
		m := &Message{Properties: properties}
		if s.Matches(m) && s != nil && len(text) < MaxNesting/2 && outcome(t, text, m, options...) != "true" {
			t.Fatal("a selector and its opposite both match")
		}
	})
}

func BenchmarkMatches(b *testing.B) {
	three := map[string]any{"region": "eu", "total": 250, "customer": "customer-000999"}
	twenty := map[string]any{"region": "eu", "total": 250}
	for i := range 18 {
		twenty[fmt.Sprint("other", i)] = i
	}
	run := func(name, text string, properties map[string]any, options ...Option) {
		b.Run(name, func(b *testing.B) {
			s, m := compile(b, text, options...), &Message{Properties: encode(b, properties)}
			b.ReportAllocs()
			for b.Loop() {
				if !s.Matches(m) {
					b.Fatal("no match")
				}
			}
		})
	}
	const usual = "region = 'eu' AND total > 100"
	run("three properties", usual, three)
	run("twenty properties", usual, twenty)
	run("coerced", usual, map[string]any{"region": "eu", "total": "250", "customer": "c"}, CoerceStrings())
	run("header", "JMSPriority < 4", three)
	run("IN 1000", "customer IN ("+series("'customer-%06d'", ",", 1000)+")", three)
	run("LIKE", "customer LIKE 'cus%-0_0%9'", three)
	run("OR 1000", series("total = 1%d", " OR ", 999)+" OR total = 250", three)
}

func TestNestedValuesHideNoOtherProperty(t *testing.T) {
	properties := codec.PropertiesOf(map[string]any{"a": []any{1, map[string]any{"z": 1}}, "c": codec.Char('x'), "z": 2})
	s, err := Compile("a IS NOT NULL AND c = 'x' AND z = 2")
	if err != nil || !s.Matches(&Message{Properties: properties.Encoded()}) {
		t.Errorf("it does not match: %v", err)
	}
}
