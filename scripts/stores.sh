#!/usr/bin/env bash
# Runs a command beside a new PostgreSQL and Redis, and removes them afterwards.
# They listen on Unix sockets in a private temporary directory, and on no port.
# The command finds them in EDDY_TEST_POSTGRES and EDDY_TEST_REDIS.
set -euo pipefail

die() {
	echo "stores.sh: $*" >&2
	exit 1
}

(($#)) || die "usage: scripts/stores.sh COMMAND [ARGUMENT...]"

# Debian keeps PostgreSQL's server programs off the PATH.
for bin in /usr/lib/postgresql/*/bin; do
	PATH=$PATH:$bin
done
command -v initdb >/dev/null || die "initdb not found; install the package postgresql"
command -v redis-server >/dev/null || die "redis-server not found; install the package redis-server"

# Not in TMPDIR, which may be too long for a socket or closed to another user.
dir=$(mktemp -d /tmp/eddy-stores.XXXXXX)
servers=()

clean_up() {
	if ((${#servers[@]})); then
		kill -INT "${servers[@]}" 2>/dev/null || true
		wait "${servers[@]}" || true
	fi
	rm -rf "$dir"
}
trap clean_up EXIT

# PostgreSQL refuses to run as root.
unprivileged=(env -C "$dir")
if ((EUID == 0)); then
	chown nobody "$dir"
	unprivileged+=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
fi

# await NAME COMMAND... waits until the command succeeds against the latest server.
await() {
	local name=$1 deadline=$((SECONDS + 120))
	shift
	until "$@" >/dev/null 2>&1; do
		if ((SECONDS > deadline)) || ! kill -0 "${servers[-1]}" 2>/dev/null; then
			die "$name did not start: $(cat "$dir/$name.log")"
		fi
		sleep 0.1
	done
}

"${unprivileged[@]}" initdb --pgdata data --username eddy --auth trust --encoding UTF8 --no-locale --no-sync >/dev/null
"${unprivileged[@]}" postgres -D data -k "$dir" -p 5432 -c listen_addresses= -c fsync=off >"$dir/postgres.log" 2>&1 &
servers+=($!)
await postgres pg_isready --host "$dir" --port 5432 --username eddy --dbname postgres

"${unprivileged[@]}" redis-server --port 0 --unixsocket "$dir/redis.sock" --save '' >"$dir/redis.log" 2>&1 &
servers+=($!)
await redis redis-cli -s "$dir/redis.sock" ping

EDDY_TEST_POSTGRES="host=$dir port=5432 user=eddy dbname=postgres" EDDY_TEST_REDIS=$dir/redis.sock "$@"
