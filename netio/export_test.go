package netio

import "time"

// Limits that the tests measure against.
const (
	FullAt    = fullAt
	MaxUnread = maxUnread
)

// SetEndTimeout shortens each step of an ending.
func (s *Server) SetEndTimeout(d time.Duration) { s.endTimeout = d }

// Connections counts the connections that are open or ending.
func (s *Server) Connections() int { return len(s.connections()) }
