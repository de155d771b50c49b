package engine

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spillway-mq/spillway/codec"
)

// ClientOptions describes a connection.
type ClientOptions struct {
	// Connection, if set, names the client across reconnects. A newer
	// connection evicts the older, and inherits what that owned.
	Connection string
	// ClientID, if set, is the JMS client id: unique among its user's
	// connections, and the scope of subscription names.
	ClientID string
	// Access is from [Engine.Login]. Without one the client may do anything.
	Access *Access
	// Protocol and Remote describe the connection to an operator.
	Protocol, Remote string
	// Wake, which must not block, is called when [Client.Ready] or
	// [Client.Evicted] has changed.
	Wake func()
}

// Client is one connection's standing with the engine. It, and all that it
// opens, is used by one goroutine at a time.
type Client struct {
	engine *Engine
	*identity
	access           *Access
	protocol, remote string
	since            time.Time
	wake             func()
	ready            atomic.Bool
	evicted          atomic.Pointer[codec.Error]
}

// identity is what outlives a reconnect. The registry's lock guards it.
type identity struct {
	connection string
	userClientID
	sender      uint64    // tells its own messages to a no-local subscription
	clients     []*Client // the first is ready, and all but the last are evicted
	temporaries map[*destination]struct{}
}

type userClientID struct{ user, clientID string }

// checkLabel passes a name that is safe to store and to show.
func checkLabel(what, text string) error {
	if len(text) > codec.MaxNameSize || !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return codec.Errorf(codec.CodeDestination, "the %s %.80q must be printable, and at most %d bytes", what, text, codec.MaxNameSize)
	}
	return nil
}

// Connect registers a connection. It may do nothing until it is ready.
func (e *Engine) Connect(o ClientOptions) (*Client, error) {
	if e.Following() {
		err, _ := e.DenyFollower(o.Protocol, o.Protocol+"s")
		return nil, err
	}
	if err := checkLabel("client id", o.ClientID); err != nil {
		return nil, err
	}
	if len(o.Connection) > codec.MaxNameSize {
		return nil, codec.Errorf(codec.CodeProtocol, "a connection id must be at most %d bytes", codec.MaxNameSize)
	}
	if o.Connection == "" {
		o.Connection = rand.Text()
	}
	name := userClientID{o.Access.User(), o.ClientID}
	if o.Access == nil && e.HasUsers() {
		name.user = embeddingProgram
	}
	o.Connection = name.user + "\x00" + o.Connection // so that nobody takes over another user's
	e.naming.Lock()
	defer e.naming.Unlock()
	id := e.identities[o.Connection]
	switch {
	case o.Access != nil && o.Access.revoked.Load():
		return nil, errRevoked
	case id != nil && id.clientID != o.ClientID:
		return nil, codec.Errorf(codec.CodeInUse, "that connection id belongs to another client id")
	case e.clientIDs[name] != nil && e.clientIDs[name] != id:
		return nil, codec.Errorf(codec.CodeInUse, "the client id %q is in use by another connection", o.ClientID)
	case id == nil:
		sum := sha256.Sum256([]byte(name.user + "\x00" + cmp.Or(o.ClientID, o.Connection)))
		id = &identity{connection: o.Connection, userClientID: name, sender: binary.BigEndian.Uint64(sum[:]) | 1}
		e.identities[id.connection] = id
	}
	if id.clientID != "" {
		e.clientIDs[name] = id
	}
	for _, older := range id.clients {
		older.evict(errReconnected)
	}
	c := &Client{engine: e, identity: id, access: o.Access, protocol: o.Protocol, remote: o.Remote, since: time.Now(), wake: o.Wake}
	c.ready.Store(len(id.clients) == 0)
	id.clients = append(id.clients, c)
	return c, nil
}

// Ready reports that the client's earlier connections have closed, so that
// nothing they sent or held can still cross what this one does.
func (c *Client) Ready() bool { return c.ready.Load() }

var errReconnected = codec.Errorf(codec.CodeInUse, "the client has connected again")

func (c *Client) evict(why *codec.Error) {
	c.evicted.CompareAndSwap(nil, why)
	c.wake()
}

// Evicted returns why the connection must close, if it must.
func (c *Client) Evicted() error {
	if why := c.evicted.Load(); why != nil {
		return why
	}
	return nil
}

// Access returns what the client may do.
func (c *Client) Access() *Access { return c.access }

// GiveUpID lets another connection have the client id, while this one only
// finishes sending.
func (c *Client) GiveUpID() {
	c.engine.naming.Lock()
	defer c.engine.naming.Unlock()
	if c.Evicted() == nil {
		c.freeID()
	}
}

func (c *Client) freeID() {
	if ids := c.engine.clientIDs; ids[c.userClientID] == c.identity {
		delete(ids, c.userClientID)
	}
}

// Close follows that of the client's producers, consumers and transactions.
func (c *Client) Close() {
	e := c.engine
	e.naming.Lock()
	c.clients = slices.DeleteFunc(c.clients, func(other *Client) bool { return other == c })
	var orphans map[*destination]struct{}
	if len(c.clients) > 0 {
		c.clients[0].ready.Store(true)
		c.clients[0].wake()
	} else {
		delete(e.identities, c.connection)
		c.freeID()
		orphans, c.temporaries = c.temporaries, nil
	}
	e.naming.Unlock()
	for d := range orphans {
		e.deleteIf(d, func() bool { return true })
	}
}
