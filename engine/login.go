package engine

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/spillway-mq/spillway/codec"
)

const (
	// failedLoginTime is how long every failed login takes, whatever was wrong with it.
	failedLoginTime = time.Second
	maxPasswordSize = 72 // bcrypt reads no more
)

// HashPassword returns a [User.PasswordHash]. It is bcrypt's, as htpasswd -B makes it too.
func HashPassword(password string) (string, error) {
	if password == "" {
		return "", errors.New("the password is empty")
	}
	if len(password) > maxPasswordSize {
		return "", fmt.Errorf("a password is at most %d bytes", maxPasswordSize)
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	return string(hash), err
}

// Credentials is who a client says it is.
type Credentials struct {
	User, Password string
	// Certified is the common name of its verified certificate. It logs in the
	// user of that name, if the client names no other and gives no password.
	Certified string
	// Host is where it connects from, without a port.
	Host string
}

type passwordDigest [sha256.Size]byte

// logins lets one attempt at a time go ahead for each host and name. One that
// fails keeps its turn for failedLoginTime, even if its client has left. So
// guessing is slow however many connections do it, and holds up no other user.
type logins struct {
	key     [32]byte
	hashing chan struct{} // its capacity is the cores that hashing may take

	mu    sync.Mutex
	turns map[turnKey]*turn
}

type turnKey struct{ host, user string }

type turn struct {
	taken  chan struct{}
	wanted int
}

var errLogin = codec.Errorf(codec.CodeLogin, "the user name or the password is wrong")

// LoginNow is [Engine.Login] where that takes no time. Otherwise it returns nil.
func (e *Engine) LoginNow(c Credentials) *Access {
	all := e.accounts.Load()
	switch {
	case all.anonymous != nil:
		return all.anonymous
	case c.Certified != "" && c.Password == "" && (c.User == "" || c.User == c.Certified):
		return all.byName[c.Certified]
	}
	return nil
}

// Login returns what a client may do. With no users it takes any credentials.
// It blocks, for a second if it fails.
func (e *Engine) Login(ctx context.Context, c Credentials) (*Access, error) {
	if a := e.LoginNow(c); a != nil {
		return a, nil
	}
	if c.User == "" && c.Password == "" { // it is no guess
		return nil, codec.Errorf(codec.CodeLogin, "this broker needs a user name and a password")
	}
	release, err := e.logins.await(ctx, turnKey{c.Host, c.User[:min(len(c.User), codec.MaxNameSize)]})
	if err != nil {
		return nil, err
	}
	start := time.Now()
	if a := e.accounts.Load().byName[c.User]; a != nil && e.logins.verify(ctx, a, c.Password) {
		release()
		return a, nil
	}
	over := make(chan struct{})
	time.AfterFunc(failedLoginTime-time.Since(start), func() { release(); close(over) })
	select {
	case <-over:
	case <-ctx.Done():
	}
	return nil, errLogin
}

func (l *logins) await(ctx context.Context, key turnKey) (release func(), err error) {
	l.mu.Lock()
	t := l.turns[key]
	if t == nil {
		t = &turn{taken: make(chan struct{}, 1)}
		l.turns[key] = t
	}
	t.wanted++
	l.mu.Unlock()
	leave := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if t.wanted--; t.wanted == 0 {
			delete(l.turns, key)
		}
	}
	select {
	case t.taken <- struct{}{}:
		return func() { <-t.taken; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, codec.Errorf(codec.CodeTimeout, "the login waited too long behind failed ones of the same name")
	}
}

// verify hashes only until the user's password is known.
func (l *logins) verify(ctx context.Context, a *Access, password string) bool {
	mac := hmac.New(sha256.New, l.key[:])
	mac.Write([]byte(password))
	digest := passwordDigest(mac.Sum(nil))
	if a.verified.Load() == nil && len(password) <= maxPasswordSize {
		select {
		case l.hashing <- struct{}{}:
			defer func() { <-l.hashing }()
		case <-ctx.Done():
			return false
		}
		// bcrypt takes a password for any that repeats it with NULs between.
		if hash := a.user.Load().PasswordHash; a.verified.Load() == nil && !strings.ContainsRune(password, 0) &&
			bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) == nil {
			a.verified.Store(&digest)
		}
	}
	known := a.verified.Load()
	return known != nil && hmac.Equal(known[:], digest[:])
}
