package spillway

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// Local returns an Opener that runs "executable serve" on loopback, with a
// temporary directory. Both go at Close, or when this process dies.
func Local(executable string) driver.Opener {
	return func(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
		dir, info, err := newDataDir(spec)
		if err != nil {
			return nil, err
		}
		c := &child{dir: dir}
		url, err := c.start(ctx, executable, spec.MemoryLimit)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("starting a broker: %w", err), c.stop())
		}
		info.PID = c.broker.Process.Pid
		info.Settings = append(info.Settings, "a child process, over loopback TCP")
		return open(ctx, spec, site{dial: dialer(url), stop: c.stop, info: info})
	}
}

// child is a broker process and its directory.
type child struct {
	dir      string
	broker   *exec.Cmd
	watchdog *exec.Cmd
	lifeline io.WriteCloser // the watchdog's input
}

// detached returns a command that Ctrl-C at the terminal does not reach, so
// that the generator can still finish its report.
func detached(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

func (c *child) start(ctx context.Context, executable string, memoryLimit int64) (url string, err error) {
	args := []string{"serve", "--data", filepath.Join(c.dir, "data"), "--listen", "127.0.0.1:0", "--openwire", "off", "--stomp", "off", "--http", "off"}
	if memoryLimit > 0 {
		args = append(args, "--memory-limit", strconv.FormatInt(memoryLimit, 10))
	}
	broker := detached(executable, args...)
	// The user's settings for their own broker must not reach this one.
	broker.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SPILLWAY_") })
	log, err := os.Create(c.logPath())
	if err != nil {
		return "", err
	}
	defer log.Close()
	broker.Stderr = log
	stdout, err := broker.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := broker.Start(); err != nil {
		return "", err
	}
	c.broker = broker
	c.startWatchdog()

	defer context.AfterFunc(ctx, func() { stdout.Close() })()
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if url, ok := strings.CutPrefix(lines.Text(), "listening on "); ok && strings.HasPrefix(url, "spillway://") {
			return url, nil
		}
	}
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	return "", fmt.Errorf("it exited: %s", c.lastWords())
}

// startWatchdog leaves a shell to clean up if this process is killed, which
// closes the shell's input with no line. A system without a shell does without.
func (c *child) startWatchdog() {
	const script = `read -r _ || { kill -KILL "$1"; sleep 1; rm -rf "$2"; }`
	watchdog := detached("/bin/sh", "-c", script, "spillway-watchdog", strconv.Itoa(c.broker.Process.Pid), c.dir)
	if lifeline, err := watchdog.StdinPipe(); err == nil && watchdog.Start() == nil {
		c.watchdog, c.lifeline = watchdog, lifeline
	}
}

func (c *child) logPath() string { return filepath.Join(c.dir, "broker.log") }

func (c *child) lastWords() string {
	log, _ := os.ReadFile(c.logPath())
	text := strings.TrimSpace(string(log))
	return text[strings.LastIndex(text, "\n")+1:]
}

// stop kills the broker outright, since its data is about to go. The broker is
// reaped last, so that its pid is not reused while the watchdog knows it.
func (c *child) stop() error {
	if c.broker != nil {
		_ = c.broker.Process.Kill()
		if c.watchdog != nil {
			fmt.Fprintln(c.lifeline)
			_ = c.watchdog.Wait()
		}
		_ = c.broker.Wait() // it reports the kill
	}
	return os.RemoveAll(c.dir)
}
