package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/spillway-mq/spillway"
)

type passwdCmd struct{}

func (passwdCmd) Help() string {
	return `On a terminal it asks twice, and shows nothing. Otherwise the password is the first line of standard input.

Examples:

	spillway passwd
	spillway passwd < password.txt`
}

func (passwdCmd) Run(ctx context.Context, std *streams) error {
	read := firstLine
	if in, ok := std.in.(*os.File); ok && isTerminal(in) {
		state, err := term.GetState(int(in.Fd()))
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(int(in.Fd()), state) }() // an interrupt would leave the echo off
		read = func(io.Reader) (string, error) { return askTwice(int(in.Fd()), std.err) }
	}
	var password string
	done := make(chan error, 1)
	go func() {
		var err error
		password, err = read(std.in)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return errors.New("interrupted")
	case err := <-done:
		if err != nil {
			return err
		}
	}
	hash, err := spillway.HashPassword(password)
	if err != nil {
		return withStatus(exitUsage, err)
	}
	_, err = fmt.Fprintln(std.out, hash)
	return err
}

func firstLine(in io.Reader) (string, error) {
	lines := bufio.NewScanner(io.LimitReader(in, 1<<10)) // far more than a password may be
	lines.Scan()
	return lines.Text(), lines.Err()
}

func askTwice(terminal int, prompts io.Writer) (string, error) {
	var answers []string
	for _, prompt := range []string{"Password: ", "Again: "} {
		fmt.Fprint(prompts, prompt)
		answer, err := term.ReadPassword(terminal)
		fmt.Fprintln(prompts)
		if err != nil {
			return "", err
		}
		answers = append(answers, string(answer))
	}
	if answers[0] != answers[1] {
		return "", withStatus(exitUsage, errors.New("the two passwords differ"))
	}
	return answers[0], nil
}
