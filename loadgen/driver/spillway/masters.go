package spillway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spillway-mq/spillway/internal/route"
	"github.com/spillway-mq/spillway/loadgen/driver"
)

// masters is independent brokers or clusters, each with all of the run's destinations.
type masters []*broker

func openMasters(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
	var all masters
	for _, hosts := range spec.Address.Masters {
		name := route.Name(hosts)
		if slices.ContainsFunc(all, func(b *broker) bool { return b.name == name }) {
			return nil, errors.Join(fmt.Errorf("the master %s is given twice", name), all.Close())
		}
		b := &broker{site: remote(spec.Address, hosts), spec: spec}
		all = append(all, b)
		if err := b.prepare(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("master %s: %w", name, err), all.Close())
		}
	}
	return all, nil
}

func (all masters) Info() driver.Info {
	info := driver.Info{Confirms: true, Unordered: true, Settings: []string{fmt.Sprintf(
		"%d independent masters: every producer and consumer has a connection to each, a key keeps to one, other messages go round them, and order is not audited", len(all))}}
	var versions, settings, shortfalls [][]string
	for _, b := range all {
		own := b.Info()
		versions, settings, shortfalls = append(versions, []string{own.Version}), append(settings, own.Settings), append(shortfalls, own.Shortfalls)
	}
	info.Version = strings.Join(all.summarize(versions), "; ")
	info.Settings, info.Shortfalls = append(info.Settings, all.summarize(settings)...), all.summarize(shortfalls)
	return info
}

// summarize says once what every master says, and the rest with its master's name.
func (all masters) summarize(said [][]string) (lines []string) {
	for i, own := range said {
		for _, line := range own {
			if slices.ContainsFunc(said, func(other []string) bool { return !slices.Contains(other, line) }) {
				lines = append(lines, fmt.Sprintf("master %s: %s", all[i].name, line))
			} else if i == 0 {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

func (all masters) Producer(ctx context.Context, confirmed func(total, failed uint64)) (driver.Producer, error) {
	return newProducer(ctx, all, confirmed)
}

func (all masters) Consumer(ctx context.Context) (driver.Consumer, error) {
	var parts []driver.Consumer
	for _, b := range all {
		part, err := b.Consumer(ctx)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return driver.Merge(parts), nil
}

func (all masters) Backlog(ctx context.Context) (int64, bool) { return all.sum(ctx, (*broker).Backlog) }
func (all masters) Spilled(ctx context.Context) (int64, bool) { return all.sum(ctx, (*broker).Spilled) }

func (all masters) sum(ctx context.Context, ask func(*broker, context.Context) (int64, bool)) (total int64, known bool) {
	for _, b := range all {
		n, known := ask(b, ctx)
		if !known {
			return 0, false
		}
		total += n
	}
	return total, true
}

func (all masters) Close() error {
	var closing sync.WaitGroup
	errs := make([]error, len(all))
	for i, b := range all {
		closing.Go(func() {
			if err := b.Close(); err != nil {
				errs[i] = fmt.Errorf("master %s: %w", b.name, err)
			}
		})
	}
	closing.Wait()
	return errors.Join(errs...)
}
