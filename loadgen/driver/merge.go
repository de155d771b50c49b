package driver

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Merge makes one Consumer of several, for a client that takes each destination apart.
func Merge(parts []Consumer) Consumer {
	if len(parts) == 1 {
		return parts[0]
	}
	return &merged{parts: parts}
}

type merged struct {
	parts   []Consumer
	mu      sync.Mutex // held during a call of the handler
	current Consumer   // whose message that has
}

func (m *merged) Listen(ctx context.Context, handle func([]byte)) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, part := range m.parts {
		group.Go(func() error {
			return part.Listen(ctx, func(body []byte) {
				m.mu.Lock()
				defer m.mu.Unlock()
				m.current = part
				handle(body)
			})
		})
	}
	return group.Wait()
}

func (m *merged) Buffered() int { return m.current.Buffered() }
