package stomp

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const testBodyLimit = 100

func describe(f *Frame) string {
	text := f.Command.String()
	for _, h := range f.Headers {
		text += fmt.Sprintf(" %q=%q", h.Name, h.Value)
	}
	return fmt.Sprintf("%s %q", text, f.Body)
}

// parseAll gives the parser step more bytes at a time.
func parseAll(v Version, input []byte, step int) (frames []string, err error) {
	p, f := Parser{Version: v, MaxBodySize: testBodyLimit}, new(Frame)
	for from, to := 0, 0; to < len(input); {
		to = min(to+step, len(input))
		for n := 1; n > 0; from += n {
			if n, err = p.Parse(input[from:to], f); err != nil {
				return frames, err
			}
			if n > 0 && f.Command != Heartbeat {
				frames = append(frames, describe(f))
			}
		}
	}
	return frames, nil
}

var cases = []struct {
	version     Version
	input, want string // frames, or part of an error
}{
	{V12, "SEND\na:b\n\nhi\x00", `SEND "a"="b" "hi"`},
	{V12, "\n\r\nSEND\r\na:b\r\n\r\n\r\n\x00\r\n\nACK\n\n\x00\n", `SEND "a"="b" "\r\n"|ACK ""`},
	{V12, "SEND\ncontent-length:3\ncontent-length:1\n\na\x00b\x00", `SEND "content-length"="3" "content-length"="1" "a\x00b"`},
	{V12, "SEND\n" + `a\cb:\r\n\\c:d` + "\ne:\nf: g \n\n\x00", `SEND "a:b"="\r\n\\c:d" "e"="" "f"=" g " ""`},
	{V12, "CONNECT\npasscode:a\\t\n\n\x00", `CONNECT "passcode"="a\\t" ""`},
	{V11, "SEND\na:b\r\n\n\x00SEND\r\na:b\r\n\r\n\x00", `SEND "a"="b\r" ""|SEND "a"="b" ""`},
	{V10, "SEND\na: b\\t \nc: \n\n\x00", `SEND "a"="b\\t" "c"="" ""`},
	{V12, "SEND\n\n" + strings.Repeat("x", testBodyLimit) + "\x00", `SEND "xxx`},
	{V12, "SEND\na:\\t\n\n\x00", "does not define"},
	{V12, "SEND\na:b\\\n\n\x00", "does not define"},
	{V11, "SEND\na:\\r\n\n\x00", "does not define"},
	{V12, "SEND\nnothing\n\n\x00", "name:value"},
	{V12, "SEND\n:b\n\n\x00", "name:value"},
	{V12, "SEND\ndestination:b\x00", "NUL before"},
	{V12, "send\n", "not a STOMP command"},
	{V12, "GET / HTTP/1.1", "not a STOMP command"},
	{V12, "\x00\x00\x01", "not a STOMP command"},
	{V12, "SEND\ncontent-length:-1\n\n", "not a number"},
	{V12, "SEND\ncontent-length:\n\n", "not a number"},
	{V12, "SEND\ncontent-length:9223372036854775808\n\n", "not a number"},
	{V12, "SEND\ncontent-length:9223372036854775807\n\n", "over the broker's limit"},
	{V12, "SEND\ncontent-length:1\n\nab\x00", "no NUL follows"},
	{V12, "SEND\n\n" + strings.Repeat("x", testBodyLimit+1), "over the limit"},
}

func TestParseHoweverSplit(t *testing.T) {
	for _, c := range cases {
		for step := 1; step <= len(c.input); step++ {
			frames, err := parseAll(c.version, []byte(c.input), step)
			got := strings.Join(frames, "|")
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, c.want) {
				t.Fatalf("%q by %d: got %s, want %s", c.input, step, got, c.want)
			}
		}
	}
}

// A byte at a time, these would take hours if each byte began the search again.
func TestLimitsOnTheHead(t *testing.T) {
	for input, want := range map[string]string{
		"SEND\na:" + strings.Repeat("x", MaxHeadSize):                                      "headers are over the limit",
		"SEND\n" + strings.Repeat("a:"+strings.Repeat("x", 200)+"\n", MaxHeaders+1) + "\n": "more than 4128 headers",
	} {
		for _, step := range []int{1, len(input)} {
			if _, err := parseAll(V12, []byte(input), step); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
}

func TestABadFrameStillTellsItsReceipt(t *testing.T) {
	var f Frame
	_, err := (&Parser{Version: V12}).Parse([]byte("SEND\nbad\na:\\t\nreceipt:r\\c1\n\n\x00"), &f)
	if err == nil || string(f.Get("receipt")) != "r:1" {
		t.Errorf("got %v and %s", err, describe(&f))
	}
}

func TestABadLoginIsNotQuoted(t *testing.T) {
	for _, command := range []string{"CONNECT", "STOMP"} {
		_, err := parseAll(Unagreed, []byte(command+"\nlogin:shop\npasscode=s3cret\n\n\x00"), 100)
		if err == nil || !strings.Contains(err.Error(), "line 2") || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s gave %v", command, err)
		}
	}
}

func TestNoAllocationPerFrame(t *testing.T) {
	p, f := Parser{Version: V12, MaxBodySize: testBodyLimit}, new(Frame)
	var b []byte
	body := []byte("body")
	if allocs := testing.AllocsPerRun(100, func() {
		b = AppendHeader(AppendCommand(b[:0], Send), V12, "a:b", body)
		b = AppendBody(AppendNumber(b, "content-length", 4), body)
		if n, err := p.Parse(b, f); n != len(b) || err != nil {
			t.Fatal(n, err)
		}
	}); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range cases {
		f.Add(uint8(c.version), []byte(c.input), uint8(3))
	}
	f.Fuzz(func(t *testing.T, version uint8, input []byte, step uint8) {
		v, original := Version(version%4), bytes.Clone(input)
		whole, wholeErr := parseAll(v, input, len(input))
		split, splitErr := parseAll(v, input, int(step)+1)
		if !slices.Equal(whole, split) || (wholeErr == nil) != (splitErr == nil) || !bytes.Equal(input, original) {
			t.Fatalf("whole: %v, %v; split: %v, %v", whole, wholeErr, split, splitErr)
		}
	})
}

// Whatever a header holds, it is read back as one header of one frame.
func FuzzWrite(f *testing.F) {
	for v := range uint8(4) {
		f.Add(v, "a:b\n", "c\r\n\n\x00MESSAGE\n\\")
		f.Add(v, " ack", "x\r")
	}
	f.Fuzz(func(t *testing.T, version uint8, name, value string) {
		if name == "" || name == "content-length" || len(name)+len(value) > MaxHeadSize/4 {
			t.Skip()
		}
		v, frame := Version(version%4), new(Frame)
		b := AppendBody(AppendHeader(AppendCommand(nil, Message), v, name, value), nil)
		n, err := (&Parser{Version: v}).Parse(b, frame)
		if n != len(b) || err != nil || len(frame.Headers) != 1 || bytes.IndexByte(b, 0) != n-1 {
			t.Fatalf("%q gave %d, %v, %s", b, n, err, describe(frame))
		}
		got := frame.Headers[0]
		if v >= V11 && !strings.Contains(name+value, "\x00") && (string(got.Name) != name || string(got.Value) != value) {
			t.Fatalf("%q gave %s", b, describe(frame))
		}
		if v < V11 && len(bytes.Trim(got.Name, " \t")) != len(got.Name) {
			t.Fatalf("a client would trim %q", got.Name)
		}
	})
}
