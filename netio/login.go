package netio

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
)

const (
	// DefaultLoginTimeout is the default of [Config.LoginTimeout].
	DefaultLoginTimeout = 30 * time.Second
	// maxBeforeLogin is what a client may send before it says who it is.
	maxBeforeLogin = 64 << 10
)

// login is a connection's way to the engine.
type login struct {
	trusted   bool   // it is in process
	certified string // the common name of its verified certificate

	loggedIn    bool
	beforeLogin int // bytes
	loginTimer  *time.Timer
	loginLate   atomic.Bool
	attempt     *attempt
	access      *engine.Access // once it is granted

	electionAt time.Time // since when it has waited for a leader
	polling    atomic.Bool
}

// attempt is a password that is being checked, off the event loop.
type attempt struct {
	cancel func()
	over   atomic.Bool
	access *engine.Access
	err    error
}

// Connect logs the client in and registers it. While the password is being
// checked, or a leader elected, it returns neither a client nor an error: call it again after the
// connection's next wake.
func (c *Conn) Connect(user, password string, o engine.ClientOptions) (*engine.Client, error) {
	var err error
	if !c.trusted && c.access == nil {
		if c.access, err = c.logIn(user, password); c.access == nil {
			return nil, err
		}
	}
	if leads, err := c.AwaitLeader(); !leads {
		return nil, err
	}
	o.Access, c.access = c.access, nil
	c.loggedIn = true
	c.loginTimer.Stop()
	o.Wake, o.Protocol, o.Remote = c.Wake, c.protocol, c.remote
	return c.Engine().Connect(o)
}

func (c *Conn) logIn(user, password string) (*engine.Access, error) {
	if a := c.attempt; a != nil {
		if !a.over.Load() {
			return nil, nil
		}
		c.attempt = nil
		return a.access, a.err
	}
	credentials := engine.Credentials{User: user, Password: password, Certified: c.certified}
	if access := c.Engine().LoginNow(credentials); access != nil {
		return access, nil
	}
	credentials.Host, _, _ = net.SplitHostPort(c.remote) // a unix socket's clients count as one host
	ctx, cancel := context.WithCancel(context.Background())
	a := &attempt{cancel: cancel}
	c.attempt = a
	c.server.open.Go(func() {
		defer cancel()
		a.access, a.err = c.Engine().Login(ctx, credentials)
		a.over.Store(true)
		c.Wake()
	})
	return nil, nil
}

// AwaitLateLogin is for a protocol whose clients log in only when they are first
// used. They get all the time they like, on a broker that has no users.
func (c *Conn) AwaitLateLogin() {
	if !c.Engine().HasUsers() {
		c.loginTimer.Stop()
	}
}

func (c *Conn) startLoginTimer() {
	c.loginTimer = time.AfterFunc(c.server.loginTimeout, func() {
		c.loginLate.Store(true)
		c.nudge()
	})
}

func (c *Conn) checkLogin() error {
	switch {
	case c.loggedIn:
	case c.loginLate.Load():
		return codec.Errorf(codec.CodeTimeout, "the client did not log in within %v", c.server.loginTimeout)
	case c.attempt == nil && c.electionAt.IsZero() && c.beforeLogin > maxBeforeLogin:
		return codec.Errorf(codec.CodeLimit, "the client sent more than %d bytes before it logged in", maxBeforeLogin)
	}
	return nil
}

func (c *Conn) endLogin() {
	if c.loginTimer.Stop(); c.attempt != nil {
		c.attempt.cancel()
	}
}
