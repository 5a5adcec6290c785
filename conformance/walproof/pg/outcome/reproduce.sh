#!/usr/bin/env bash
# Shows the damage that account.txt tells of, with PostgreSQL's own programs.
#
# Usage: reproduce.sh BIN_DIR
# Exits 1 if there is damage, 0 if there is none, and 2 if it cannot tell.
set -u

# @FINDING@

cannot_tell() {
    echo "reproduce.sh: $*" >&2
    exit 2
}

damage() {
    printf 'DAMAGE: %s\n' "$*"
    exit 1
}

[ "$starts_from" ] || cannot_tell "no single data directory shows this finding; see account.txt"
[ $# = 1 ] || cannot_tell "give the folder that holds postgres, psql and initdb"
here=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd) || exit 2
bin=$(cd -- "$1" && pwd) || exit 2
[ -x "$bin/postgres" ] || bin=$bin/bin
[ -x "$bin/postgres" ] && [ -x "$bin/psql" ] || cannot_tell "$1 lacks postgres or psql"

unset "${!PG@}"
export LC_ALL=C PGUSER=walproof PGCLIENTENCODING=UTF8
export LD_LIBRARY_PATH=$bin/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
work=$(mktemp -d /tmp/reproduce.XXXXXX) && cd "$work" || exit 2
declare -A postmasters=()
trap 'for name in "${!postmasters[@]}"; do stop "$name" QUIT; done; rm -rf "$work"' EXIT
trap 'exit 2' INT TERM

# PostgreSQL refuses to run as root.
unprivileged=()
if [ "$(id -u)" = 0 ]; then
    unprivileged=(setpriv --reuid=nobody "--regid=$(id -g nobody)" --clear-groups)
fi
hand_over() {
    [ "$(id -u)" != 0 ] || chown -R nobody "$work"
}
"${unprivileged[@]}" "$bin/postgres" --version || cannot_tell "$bin/postgres does not run"

# Each server has a folder with its data directory, its socket and its log.
start() {
    local name=$1 lock deadline=$((SECONDS + ${hangs:-3600}))
    shift
    hand_over
    "${unprivileged[@]}" "$bin/postgres" -D "$work/$name/data" "$@" -c listen_addresses= \
        -c port=5432 -c "unix_socket_directories=$work/$name" -c logging_collector=off \
        -c log_destination=stderr >"$name/log" 2>&1 &
    postmasters[$name]=$!
    while kill -0 "${postmasters[$name]}" 2>/dev/null; do
        mapfile -t lock 2>/dev/null <"$name/data/postmaster.pid" && [[ ${lock[7]-} = ready* ]] && return
        if ((SECONDS > deadline)); then
            [ "$hangs" ] && damage "recovery has not ended after $hangs s"
            cannot_tell "recovery has not ended after an hour"
        fi
        sleep 0.05
    done
    unset "postmasters[$name]"
    return 1
}

stop() {
    kill "-$2" "${postmasters[$1]}" 2>/dev/null
    wait "${postmasters[$1]}"
    unset "postmasters[$1]"
}

recover() {
    start "$@" && return
    local said
    said=$(grep -E -A3 'FATAL: |PANIC: |terminated by signal|^TRAP: ' "$1/log" || cat "$1/log")
    # These are faults of this run, and not of the data directory.
    case $said in
    *'files are incompatible'* | *'unrecognized configuration parameter'* | *'No space left'* | \
        *'could not create '*'shared memory'* | *'could not access file'*) cannot_tell "$said" ;;
    esac
    damage "the server does not start:"$'\n'"$said"
}

run() {
    "$bin/psql" -X -q -A -t -v ON_ERROR_STOP=1 -h "$work/$1" -p 5432 -f - <"$here/$2" 2>&1
}

unpack() {
    mkdir "$1" && tar -x -z -f "$here/$2" -C "$1" || exit 2
    rm -f "$1/data/postmaster.pid"
}

if [ "$starts_from" = initdb ]; then
    # One server runs the workload, and a copy of it from before replays the WAL.
    export PGDATABASE=postgres
    mkdir first second && hand_over
    said=$("${unprivileged[@]}" "$bin/initdb" -D first/data --data-checksums --wal-segsize=1 \
        --no-sync --auth=trust --no-locale --encoding=UTF8 -U walproof 2>&1) || cannot_tell "$said"
    for script in setup.sql workload.sql; do
        [ $script = setup.sql ] || cp -a first/data second
        start first "${settings[@]}" -c wal_keep_size=1TB || cannot_tell "$(cat first/log)"
        said=$(run first $script) || cannot_tell "$script fails: ${said##*ERROR: }"
        stop first INT
    done
    cp first/data/pg_wal/0* second/data/pg_wal && touch second/data/recovery.signal
else
    unpack first image.tar.gz
    [ ! "$compared" ] || unpack second reference.tar.gz
fi

recover first "${settings[@]}"
if [ "$restarts" ]; then
    stop first INT
    if [ "$filenode" ]; then
        said=$("${unprivileged[@]}" "$bin/pg_checksums" -D first/data --filenode="$filenode" 2>&1)
        [[ $said != *'verification failed'* ]] || damage "$said"
    fi
    recover first "${settings[@]}"
fi

export PGDATABASE=$database
got=$(run first show.sql)
status=$?
if [ "$compared" ]; then
    recover second "${settings_of_replay[@]}"
    wanted=$(run second show.sql)
    [ "$got" = "$wanted" ] ||
        damage "show.sql gives"$'\n'"$got"$'\n'"but after a replay of all the WAL it gives"$'\n'"$wanted"
elif [ $status != 0 ]; then
    damage "show.sql fails:"$'\n'"$got"
elif [ ${#expected[@]} != 0 ]; then
    for wanted in "${expected[@]}"; do
        [ "${got##*$'\n'}" != "$wanted" ] || status=right
    done
    [ $status = right ] || damage "show.sql gives '${got##*$'\n'}', and not '${expected[0]}'"
fi
echo "No damage."
