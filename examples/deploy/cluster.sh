#!/usr/bin/env bash
# Runs three nodes on loopback until Ctrl-C, or until one of them cannot start.
# Usage: cluster.sh SPILLWAY DIR [FLAG...]
set -euo pipefail
spillway=$1 dir=$2
shift 2

pids=()
stop() {
	trap '' INT TERM
	kill "${pids[@]}" 2>/dev/null || true
	wait
}
trap stop EXIT
trap 'exit 0' INT TERM

# Each node gets a process group of its own, since a second signal would end it abruptly.
set -m
mkdir -p "$dir"
for n in 1 2 3; do
	: >"$dir/$n.log"
	"$spillway" serve --data "$dir/$n" --node "$n" --peers 1=127.0.0.1:7430,2=127.0.0.1:7431,3=127.0.0.1:7432 \
		--listen "127.0.0.1:$((7419 + n))" --openwire "127.0.0.1:$((61615 + n))" \
		--stomp "127.0.0.1:$((61612 + n))" --http "127.0.0.1:$((8160 + n))" "$@" </dev/null >>"$dir/$n.log" 2>&1 &
	pids+=($!)
done
set +m

for n in 1 2 3; do
	until grep -q '^listening on' "$dir/$n.log"; do
		kill -0 "${pids[n - 1]}" 2>/dev/null || { cat "$dir/$n.log" >&2; exit 1; }
		sleep 0.1
	done
done
url=spillway://127.0.0.1:7420,127.0.0.1:7421,127.0.0.1:7422
"$spillway" cluster status --url "$url" || true
cat <<END

Go and the command line  $url
ActiveMQ's clients       failover:(tcp://127.0.0.1:61616,tcp://127.0.0.1:61617,tcp://127.0.0.1:61618)
STOMP                    127.0.0.1:61613, 61614 and 61615
Dashboards               http://127.0.0.1:8161, 8162 and 8163

Nodes 1 to 3 are the processes ${pids[*]}. Their data and logs are in $dir. Ctrl-C stops them.
END
wait
