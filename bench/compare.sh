#!/bin/sh
# Compares Spillway with core NATS on this machine, and writes one JSON file per
# comparison to results/published/ (or to $OUT). Arguments go to every
# `spillway compare`, as in: bench/compare.sh --rounds 5
set -eu

cd "$(dirname "$0")/.."
tools=$PWD/.tools/bin
out=${OUT:-results/published}
mkdir -p "$tools" "$out"

make -s "$tools/nats-server"
go build -o "$tools/spillway" ./cmd/spillway

scratch=$(mktemp -d)
nats_pid=

stop_nats() {
	if [ -n "$nats_pid" ]; then
		kill "$nats_pid" 2>/dev/null || true
		wait "$nats_pid" || true
		nats_pid=
	fi
}
trap 'stop_nats; rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM

# The server picks a free port, and names it in a file once it is listening.
start_nats() {
	"$tools/nats-server" --addr 127.0.0.1 --port -1 --ports_file_dir "$scratch" --log "$scratch/nats.log" &
	nats_pid=$!
	for _ in $(seq 100); do
		nats_url=$(grep -so 'nats://[0-9.:]*' "$scratch/nats-server_$nats_pid.ports") && return
		sleep 0.1
	done
	echo "nats-server did not start:" >&2
	cat "$scratch/nats.log" >&2
	exit 1
}

# Each comparison gets a new server, so that its memory is not that of the last.
# One that fails does not stop the rest.
status=0
compare() {
	name=$1
	shift
	start_nats
	"$tools/spillway" compare "$@" --json "$out/$name.json" \
		--target 'local?label=spillway' --target "$nats_url?label=nats&pid=$nats_pid" || status=$?
	stop_nats
	echo
}

compare throughput-100B throughput "$@"
compare throughput-1KiB throughput --size 1KiB "$@"
compare fan-out fan-out "$@"
compare durable-100B durable "$@"
compare sync-send sync-send "$@"
compare latency latency "$@"
exit $status
