package client

// Connected reports whether the connection has a broker just now, as far as it knows.
func (c *Connection) Connected() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current != nil
}

// Poll returns a message that has already arrived, and never waits. With none
// it returns nil and a channel that yields when it is worth calling again, so
// that one goroutine can wait on several consumers. Without prefetch, it asks
// for one message, which then waits for the next call.
func (c *Consumer) Poll() (*Message, <-chan struct{}, error) {
	c.mu.Lock()
	defer c.leave()
	if m, err := c.takeBuffered(); m != nil || err != nil {
		return m, nil, err
	}
	c.demand()
	return nil, c.ready, nil
}
