// Package yamlfile reads the YAML files that people write by hand. It stands in
// for struct tags so that keys may come in any letter case, nothing is ignored,
// and errors give a line and no Go type.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"go.yaml.in/yaml/v3"
)

const maxFileSize = 1 << 20

// Node is a value in a file.
type Node = yaml.Node

// Decoder reads one value into wherever it belongs.
type Decoder func(*Node) error

// Load reads and decodes a file. Its errors name the file.
func Load(path string, root Decoder) error {
	source, err := Read(path)
	if err != nil {
		return err
	}
	if err := Decode(source, root); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Read returns a file of at most 1 MiB.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	source, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(source) > maxFileSize {
		return nil, fmt.Errorf("%s: the file must be at most 1MiB", path)
	}
	return source, err
}

// Decode gives root the one document of source, unless that is empty.
func Decode(source []byte, root Decoder) error {
	decoder := yaml.NewDecoder(bytes.NewReader(source))
	for found := false; ; {
		var document Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return explainSyntax(err, source)
		}
		node := document.Content[0]
		if isNull(node) {
			continue
		}
		if found {
			return ErrorAt(node, "a second YAML document: a file holds only one")
		}
		found = true
		if err := root(node); err != nil {
			return err
		}
	}
}

// pasted matches what a file picks up from an editor or a web page, and the
// YAML parser rejects without naming.
var pasted = regexp.MustCompile("(?m)^ *\t|\u00a0|^```")

// unknownAnchor is the parser's one error that quotes the source, and it has no line.
var unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)

func explainSyntax(err error, source []byte) error {
	if anchor := unknownAnchor.FindStringSubmatch(err.Error()); anchor != nil {
		before, _, _ := bytes.Cut(source, []byte("*"+anchor[1]))
		return fmt.Errorf("line %d: a value that starts with * needs quotes, or an anchor before it", 1+bytes.Count(before, []byte("\n")))
	}
	at := pasted.FindIndex(source)
	if at == nil {
		return err
	}
	line := 1 + bytes.Count(source[:at[0]], []byte("\n"))
	return fmt.Errorf("%w (line %d has %+q: YAML takes no tab to indent, no-break space or code fence)", err, line, source[at[0]:at[1]])
}

// ErrorAt returns an error that gives node's line.
func ErrorAt(node *Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", node.Line, fmt.Errorf(format, args...))
}
