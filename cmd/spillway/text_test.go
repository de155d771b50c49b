package main

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestPrintableEscapesWhatATerminalObeys(t *testing.T) {
	if got, want := printable("é\t\x1b[2J\r\n\u009b\u202e\x9b"), "é\t"+`\x1b[2J\r\n\u009b\u202e`+"\ufffd"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLineCutShortByAReadErrorIsNotALine(t *testing.T) {
	lines := newLineReader(io.MultiReader(strings.NewReader("whole\r\npart"), iotest.ErrReader(io.ErrClosedPipe)), 5)
	if line, err := lines.next(); string(line) != "whole" || err != nil {
		t.Errorf("got %q and %v", line, err)
	}
	if line, err := lines.next(); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %q and %v", line, err)
	}
}
