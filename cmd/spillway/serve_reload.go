package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"

	"github.com/spillway-mq/spillway/internal/yamlfile"
)

// reload answers SIGHUP. After an error the broker is as it was.
func (s *server) reload(ctx context.Context) {
	next, changed, err := s.reread(ctx)
	if err == nil {
		err = s.apply(next)
	}
	if err != nil {
		s.log.Error("not reloaded; nothing has changed", "error", errorLine(err))
		return
	}
	if len(changed) > 0 {
		s.log.Warn("some changed settings need a restart", "settings", strings.Join(changed, " "))
	}
	s.noteUsers(next.users)
	s.log.Info("reloaded", "users", len(next.users), "policies", len(next.policies), "certificates", s.certs != nil)
}

// reread parses the command line again, and so the environment and the file.
// changed has the keys of the flags that differ from those of the start.
func (s *server) reread(ctx context.Context) (next *serveCmd, changed []string, err error) {
	// A pipe would now be empty, or never open.
	if info, err := os.Stat(s.started.Config); err == nil && !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%s is not a regular file, and cannot be read again", s.started.Config)
	}
	var parsed commands
	command, err := newParser(ctx, &parsed, new(streams)).Parse(s.command.Args)
	if err != nil {
		return nil, nil, err
	}
	for i, flag := range command.Selected().Flags {
		if !reflect.DeepEqual(flag.Target.Interface(), s.command.Selected().Flags[i].Target.Interface()) {
			changed = append(changed, yamlfile.Key(flag.Name))
		}
	}
	return &parsed.Serve, changed, nil
}

func (s *server) apply(next *serveCmd) error {
	// A file that is half written must not open the broker to everyone.
	if s.hasUsers && len(next.users) == 0 {
		return errors.New("removing the last user would let anyone in, and needs a restart")
	}
	if _, err := s.started.openCerts(s.log); err != nil {
		return err
	}
	if err := s.broker.Reload(next.users, next.policies); err != nil {
		return err
	}
	if s.certs != nil {
		if err := s.certs.Reload(); err != nil { // they were good a moment ago
			s.log.Error("the old certificates stay in use", "error", err)
		}
	}
	return nil
}
