package coordinator

import (
	"context"
	"sync"
)

// claims keeps the deletion of a key apart from its uses, and holds up nothing that concerns another key.
type claims struct {
	mu sync.Mutex
	// users is how many have pinned each key, or -1 while it is claimed for deletion.
	users map[string]int
	// released is closed, and replaced, when a key comes free.
	released chan struct{}
}

func newClaims() *claims { return &claims{users: map[string]int{}, released: make(chan struct{})} }

// How much a pin and a claim add to a key's users.
const (
	pinning  = 1
	claiming = -1
)

// try returns the function that undoes it, or else what to wait for.
func (c *claims) try(key string, change int) (release func(), retry <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if users := c.users[key]; users < 0 || users > 0 && change == claiming {
		return nil, c.released
	}
	c.users[key] += change
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.users[key] -= change; c.users[key] == 0 {
			delete(c.users, key)
			close(c.released)
			c.released = make(chan struct{})
		}
	}, nil
}

// await is try until it succeeds for each key, or ctx ends. Only pins may take several keys.
func (c *claims) await(ctx context.Context, change int, keys ...string) (release func(), err error) {
	var held []func()
	release = func() {
		for _, undo := range held {
			undo()
		}
	}
	for len(held) < len(keys) {
		undo, retry := c.try(keys[len(held)], change)
		if undo != nil {
			held = append(held, undo)
			continue
		}
		select {
		case <-retry:
		case <-ctx.Done():
			release()
			return nil, ctx.Err()
		}
	}
	return release, nil
}
