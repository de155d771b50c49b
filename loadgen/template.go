package loadgen

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// facts are what a template can say about one message.
type facts struct {
	design   *design
	random   *rand.Rand
	id       messageID
	due      time.Duration
	start    time.Time // of the run
	producer int
	number   int64 // that no other message of the run has
	key      []byte
}

// template is text with placeholders, such as {"order": {{seq}}}.
type template struct {
	parts   []templatePart
	widest  int64 // what it renders is never longer
	stamped bool
}

type templatePart func(out []byte, f *facts) []byte

var placeholder = regexp.MustCompile(`\{\{([^{}]*)\}\}`)

const (
	numberWidth = 20
	timeLayout  = "2006-01-02T15:04:05.000Z"
)

func parseTemplate(text string) (t template, err error) {
	for text != "" {
		at := placeholder.FindStringSubmatchIndex(text)
		literal := text
		if at != nil {
			literal = text[:at[0]]
		}
		if strings.Contains(literal, "{{") {
			return t, errors.New("a placeholder has {{ but no }}")
		}
		t.add(len(literal), func(out []byte, _ *facts) []byte { return append(out, literal...) })
		if at == nil {
			break
		}
		if err := t.addPlaceholder(text[at[2]:at[3]]); err != nil {
			return t, err
		}
		text = text[at[1]:]
	}
	return t, nil
}

func (t *template) add(widest int, part templatePart) {
	t.parts, t.widest = append(t.parts, part), t.widest+int64(widest)
}

func (t *template) addNumber(value func(*facts) int64) {
	t.add(numberWidth, func(out []byte, f *facts) []byte { return strconv.AppendInt(out, value(f), 10) })
}

func (t *template) addPlaceholder(text string) error {
	words := strings.Fields(text)
	switch whole := strings.ToLower(strings.Join(words, " ")); {
	case whole == "seq":
		t.addNumber(func(f *facts) int64 { return f.number })
	case whole == "producer":
		t.addNumber(func(f *facts) int64 { return int64(f.producer + 1) })
	case whole == "millis":
		t.addNumber(func(f *facts) int64 { return f.start.Add(f.due).UnixMilli() })
	case whole == "time":
		t.add(len(timeLayout), func(out []byte, f *facts) []byte { return f.start.Add(f.due).UTC().AppendFormat(out, timeLayout) })
	case whole == "uuid":
		t.add(36, appendUUID)
	case whole == "key":
		t.add(maxKeySize, func(out []byte, f *facts) []byte { return append(out, f.key...) })
	case whole == "stamp":
		t.stamped = true
		t.add(stampSize, func(out []byte, f *facts) []byte { return appendStamp(out, f.design.mark, f.id, f.due) })
	case strings.HasPrefix(whole, "choice "):
		choices := words[1:]
		t.add(len(text), func(out []byte, f *facts) []byte { return append(out, choices[f.random.IntN(len(choices))]...) })
	case strings.HasPrefix(whole, "int ") && len(words) == 3:
		least, errLeast := ParseCount(words[1])
		most, errMost := ParseCount(words[2])
		if errLeast != nil || errMost != nil || most < least {
			return fmt.Errorf("%q needs two whole numbers, the lower first", "{{"+text+"}}")
		}
		t.addNumber(func(f *facts) int64 { return least + f.random.Int64N(most-least+1) })
	default:
		return fmt.Errorf("unknown placeholder %q; there are seq, uuid, int FROM TO, choice A B, time, millis, producer, key and stamp", "{{"+text+"}}")
	}
	return nil
}

func (t *template) render(out []byte, f *facts) []byte {
	for _, part := range t.parts {
		out = part(out, f)
	}
	return out
}

// appendUUID appends one of version 4.
func appendUUID(out []byte, f *facts) []byte {
	var id [16]byte
	binary.LittleEndian.PutUint64(id[:], f.random.Uint64())
	binary.LittleEndian.PutUint64(id[8:], f.random.Uint64())
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	out = hex.AppendEncode(out, id[:4])
	for _, group := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		out = hex.AppendEncode(append(out, '-'), group)
	}
	return out
}
