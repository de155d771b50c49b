package main

import (
	"encoding"
	"fmt"
	"io"
	"os"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"github.com/alecthomas/kong"
	"golang.org/x/term"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/loadgen"
)

// byteSize is a flag such as 256MiB, 1GB or 4096.
type byteSize int64

func (s *byteSize) UnmarshalText(text []byte) error {
	n, err := loadgen.ParseBytes(string(text))
	*s = byteSize(n)
	return err
}

// count is a flag such as 50000, 50k or 1.5M.
type count int64

func (c *count) UnmarshalText(text []byte) error {
	n, err := loadgen.ParseCount(string(text))
	*c = count(n)
	return err
}

// anyDestination may have wildcards. It is not a client.Destination, whose
// Validate refuses them and would be called by kong.
type anyDestination client.Destination

func (d *anyDestination) UnmarshalText(text []byte) error {
	return (*client.Destination)(d).UnmarshalText(text)
}

// oneDestination has no wildcards.
type oneDestination client.Destination

func (d *oneDestination) UnmarshalText(text []byte) error {
	if err := (*anyDestination)(d).UnmarshalText(text); err != nil {
		return err
	}
	return client.Destination(*d).Validate()
}

// boolMapper reads "--flag false" as "--flag=false". Kong alone would set the
// flag and take the word for an argument, such as a message's body.
type boolMapper struct{}

func (boolMapper) IsBool() bool { return true }

func (boolMapper) Decode(ctx *kong.DecodeContext, target reflect.Value) error {
	if next := ctx.Scan.Peek(); next.Type == kong.UntypedToken {
		switch word := strings.ToLower(next.String()); word {
		case "true", "false":
			ctx.Scan.Pop()
			ctx.Scan.PushTyped(word, kong.FlagValueToken)
		case "yes", "no", "on", "off", "1", "0":
			return fmt.Errorf("%q could be its value or an argument: write --%s=true or --%[2]s=false", next.String(), ctx.Value.Name)
		}
	}
	return kong.NewRegistry().RegisterDefaults().ForType(reflect.TypeFor[bool]()).Decode(ctx, target)
}

// decodeVerbatim replaces kong's own decoding of text, which goes through JSON
// and so changes every byte that is not UTF-8.
func decodeVerbatim(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	if err != nil {
		return err
	}
	text := fmt.Sprint(token.Value)
	if value, ok := target.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return value.UnmarshalText([]byte(text))
	}
	target.SetString(text)
	return nil
}

// printable escapes whatever a terminal would obey and not show.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
