package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/crypto/bcrypt"

	"github.com/spillway-mq/spillway/codec"
)

// User is someone who may log in.
type User struct {
	Name string
	// PasswordHash is from [HashPassword]. Without one, only a client
	// certificate with Name as its common name logs in.
	PasswordHash string
	// Send, Receive and Manage list the names and patterns of the queues and
	// topics on which the user has that [Right]. None implies another.
	Send, Receive, Manage []codec.Destination
	// Admin gives every right, and those that are about the whole broker.
	Admin bool
}

// Right is something that a user may do to a destination.
type Right int

// The rights.
const (
	Send    Right = iota
	Receive       // and browse, subscribe and unsubscribe
	Manage        // purge, delete, requeue and unsubscribe
)

var rightVerbs = [...]string{Send: "send to", Receive: "receive from", Manage: "manage"}

func (u *User) patterns() [len(rightVerbs)][]codec.Destination {
	return [...][]codec.Destination{Send: u.Send, Receive: u.Receive, Manage: u.Manage}
}

// Validate reports what is wrong with u. It never quotes the hash, which may be a password.
func (u *User) Validate() error {
	if u.Name == "" {
		return errors.New("a user needs a name")
	}
	err := checkLabel("name", u.Name)
	if u.Name == embeddingProgram {
		err = errors.New("that name is reserved")
	}
	if _, bad := bcrypt.Cost([]byte(u.PasswordHash)); u.PasswordHash != "" && bad != nil {
		err = errors.New(`the password must be a hash, as "spillway passwd" prints it`)
	}
	for _, d := range slices.Concat(u.Send, u.Receive, u.Manage) {
		if err = cmp.Or(err, d.ValidatePattern()); d.Kind.IsTemporary() {
			err = errors.New("a temporary destination needs no rights")
		}
	}
	if err != nil {
		return fmt.Errorf("the user %.80q: %w", u.Name, err)
	}
	return nil
}

func validateUsers(users []User) error {
	seen := map[string]bool{}
	for _, u := range users {
		if err := u.Validate(); err != nil {
			return err
		}
		if seen[u.Name] {
			return fmt.Errorf("the user %q is given twice", u.Name)
		}
		seen[u.Name] = true
	}
	return nil
}

// may holds for a pattern only if one of the user's covers all of it.
func (u *User) may(right Right, d codec.Destination) bool {
	return u.Admin || slices.ContainsFunc(u.patterns()[right], func(pattern codec.Destination) bool { return pattern.Matches(d) })
}

// mayReceive also needs the right on a virtual queue's topic, whose messages it has.
func (u *User) mayReceive(d codec.Destination) bool {
	topic, _, virtual := virtualTopicOf(d)
	return u.may(Receive, d) && (!virtual || u.may(Receive, topic))
}

// keeps reports whether u still has all that old had.
func (u *User) keeps(old *User) bool {
	for right, patterns := range old.patterns() {
		if slices.ContainsFunc(patterns, func(d codec.Destination) bool { return !u.may(Right(right), d) }) {
			return false
		}
	}
	return u.PasswordHash == old.PasswordHash && (u.Admin || !old.Admin)
}

// Access is what a login has been granted. A nil one is the embedding program's
// own, and allows everything.
type Access struct {
	user     atomic.Pointer[User]
	revoked  atomic.Bool
	verified atomic.Pointer[passwordDigest] // so that a password is hashed once
}

func newAccess(u *User) *Access {
	a := new(Access)
	a.user.Store(u)
	return a
}

// rights returns nil for the embedding program.
func (a *Access) rights() *User {
	if a == nil {
		return nil
	}
	return a.user.Load()
}

// User returns the user's name, or "" if there is none.
func (a *Access) User() string {
	if a == nil {
		return ""
	}
	return a.user.Load().Name
}

// May reports whether the user has a right on all that d, which may be a pattern,
// stands for. A temporary destination has rules of its own.
func (a *Access) May(right Right, d codec.Destination) bool {
	return a == nil || !a.revoked.Load() && a.user.Load().may(right, d)
}

// Sees reports whether the user has any right on d, and so may know of it.
func (a *Access) Sees(d codec.Destination) bool {
	return a.May(Send, d) || a.May(Receive, d) || a.May(Manage, d)
}

// CheckAdmin returns an error unless the user is an admin. what follows "may not".
func (a *Access) CheckAdmin(what string) error {
	if a == nil || !a.revoked.Load() && a.user.Load().Admin {
		return nil
	}
	return codec.Errorf(codec.CodeDenied, "the user %q is not an admin, and may not %s", a.User(), what)
}

// check leaves a temporary destination to its owner's test.
func (a *Access) check(right Right, d codec.Destination) error {
	if !d.Kind.IsTemporary() && !a.May(right, d) {
		return codec.Errorf(codec.CodeDenied, "the user %q may not %s %v", a.User(), rightVerbs[right], d)
	}
	if right == Receive {
		return a.checkCollect(d)
	}
	return nil
}

// CheckSend returns the error that a producer for d would get for lack of a right.
func (c *Client) CheckSend(d codec.Destination) error {
	return cmp.Or(c.access.check(Send, d), c.engine.checkCreate(d, c.access))
}

// accounts is who may log in. It never changes.
type accounts struct {
	byName    map[string]*Access
	anonymous *Access // only while there are no users
}

// HasUsers reports that nothing is anonymous.
func (e *Engine) HasUsers() bool { return e.accounts.Load().anonymous == nil }

var errRevoked = codec.Errorf(codec.CodeShutdown, "the user's password or rights have changed; connect again")

// setUsers ends the connections of whoever loses anything.
func (e *Engine) setUsers(users []User) {
	e.naming.Lock()
	defer e.naming.Unlock()
	old, next := cmp.Or(e.accounts.Load(), new(accounts)), &accounts{byName: map[string]*Access{}}
	before := map[*Access]*User{}
	for _, u := range users {
		u.Send, u.Receive, u.Manage = slices.Clone(u.Send), slices.Clone(u.Receive), slices.Clone(u.Manage)
		if a := old.byName[u.Name]; a != nil && u.keeps(a.user.Load()) {
			before[a] = a.user.Swap(&u)
			next.byName[u.Name] = a
		} else {
			next.byName[u.Name] = newAccess(&u)
		}
	}
	if len(users) == 0 {
		next.anonymous = cmp.Or(old.anonymous, newAccess(&User{Admin: true}))
	} else if old.anonymous != nil {
		old.anonymous.revoked.Store(true)
	}
	e.accounts.Store(next)
	for name, a := range old.byName {
		a.revoked.Store(next.byName[name] != a)
	}
	e.announceGains(before)
	for _, id := range e.identities {
		for _, c := range id.clients {
			if c.access != nil && c.access.revoked.Load() {
				c.evict(errRevoked)
			}
		}
	}
}
