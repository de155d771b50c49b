package engine

// Reload takes over cfg's users and policies, and nothing else of it. Whoever
// loses a right or a password is disconnected. A message keeps the failures that
// it has had, and a queue what it holds beyond a new maximum length.
func (e *Engine) Reload(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	e.reloading.Lock()
	defer e.reloading.Unlock()
	e.setUsers(cfg.Users)
	all := newPolicies(cfg.Policies)
	e.naming.Lock() // a destination is made either with these, or in time for the list below
	e.policies.Store(all)
	e.naming.Unlock()
	e.declare(cfg.Policies)
	for d := range e.destinations() {
		d.setPolicy(all.of(d.name))
	}
	return nil
}

func (e *Engine) declare(policies []Policy) {
	for _, p := range policies {
		if !p.Destination.IsPattern() {
			e.destination(p.Destination)
		}
	}
}

func (d *destination) policy() *Policy { return d.currentPolicy.Load() }

func (d *destination) setPolicy(p *Policy) {
	d.lock()
	defer d.unlock()
	old := d.currentPolicy.Swap(p)
	d.wakeBlocked(len(d.blocked))
	if old.RateLimit == p.RateLimit && old.Exclusive == p.Exclusive {
		return
	}
	for _, s := range d.subs {
		if s.pace != nil {
			s.pace.timer.Stop()
			s.pace = nil
		}
		for _, k := range s.classes {
			if k.sole != nil && !k.sole.consumer.exclusive && !p.Exclusive {
				k.sole = nil
			}
			s.followPolicy(k)
			s.wake(k, len(k.idle))
		}
		for _, f := range s.feeds { // one that stands by is not parked
			d.toWake = append(d.toWake, f.consumer.wake)
		}
		s.updateShares()
	}
}
