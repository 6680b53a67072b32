#!/usr/bin/env bash
# Usage: make.sh GALE CHECKOUT OUT.tar.gz
# Makes the fixtures of a release, from its binary and a checkout of its source. It needs Linux, Go, curl and GNU tar.
set -euo pipefail
gale=$(realpath "$1") checkout=$(realpath "$2") out=$(realpath "$3") here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
pids=() names=()

# crash kills the node or the local run, and the workers of the topologies in names.
crash() {
  for name in "${names[@]}"; do
    mapfile -t -O "${#pids[@]}" pids < <("$gale" status "$name" --json | grep -oP '"pid": *\K[1-9][0-9]*')
  done
  kill -9 "${pids[@]}" 2>/dev/null || true
  wait 2>/dev/null
  pids=() names=()
}
trap 'crash; rm -rf "$work"' EXIT

await() {
  for _ in $(seq 1200); do
    if "$@" >/dev/null 2>&1; then return; fi
    sleep 0.05
  done
  echo "gave up waiting for: $*" >&2
  exit 1
}

# prepare makes a folder for the job to work in.
prepare() {
  export RELEASED_DIR=$work/fixtures/$1
  mkdir -p "$RELEASED_DIR"
  cd "$RELEASED_DIR"
  touch making
  ln -s "$work/job" job
  for n in $(seq 0 599); do
    if ((n == 10 || n == 50)); then echo "not JSON $n"; fi
    echo "{\"n\":$n,\"key\":\"k$(((n * n + n / 7) % 4))\",\"ts\":$((1700000000000 + n * 1000 + n / 90 * 60000))}"
  done >events.jsonl
}

sha256() { sha256sum "$1" | cut -c1-64; }

# seed writes a backup of the job's two topologies before they have begun, and prints its path. Their program is
# only a script that runs the job, so that the fixtures hold no binary. A submit would refuse such a program.
seed() (
  mkdir -p "$work/seed/blobs"
  cd "$work/seed"
  # shellcheck disable=SC2016
  printf '#!/bin/sh\nexec "$RELEASED_DIR/job" "$@"\n' >program
  program=$(sha256 program) topologies=
  mv program "blobs/$program"
  for name in exact acked; do
    GALE_ROLE=describe "$work/job" "$name" 3>description
    spec=$(grep -oP '"spec":\K.*(?=}$)' description)
    topologies+=",{\"owner\":\"admin\",\"submitted\":\"$(date -u +%FT%TZ)\",\"spec\":$spec,\"program\":\"$program\",\"args\":[\"$name\"]}"
  done
  echo "{\"topologies\":[${topologies#,}]}" >state.json
  echo "{\"format\":1,\"state_sha256\":\"$(sha256 state.json)\"}" >gale-backup.json
  tar -cf seed.tar gale-backup.json state.json "blobs/$program"
  realpath seed.tar
)

cp -r "$checkout" "$work/source"
chmod -R u+w "$work/source"
cp -r "$here/job" "$work/source/released-job"
(cd "$work/source" && go build -buildvcs=false -o "$work/job" ./released-job)

prepare local
GALE_STATE_DIR=state ./job exact 2>"$work/local.log" &
pids=($!)
await test -e exact.halt
sleep 2 # for the checkpoint that has the last records
crash

# The tests know these ports and this secret.
prepare cluster
export GALE_SECRET="the secret of the test cluster" GALE_ADDR=127.0.0.1:11990
unset GALE_TOKEN
"$gale" node --name node-1 --data-dir node --bind 127.0.0.1 --port 11990 --worker-ports 11993-11999 --cpu 4 --memory 4GiB 2>"$work/node.log" &
pids=($!)
await "$gale" list
names=(builtin exact acked)
"$gale" submit "$here/builtin.yaml"
"$gale" restore "$(seed)"
await test -e exact.stall
"$gale" deactivate builtin
"$gale" deactivate exact
# Each read adds an entry to the log, and so brings on a snapshot. The rest of the job's half is in the log after it.
token=$("$gale" token --user admin --role admin)
curl -sSf --noproxy '*' -H "Authorization: Bearer $token" "http://$GALE_ADDR/api/v1/topologies?[1-1100]" >/dev/null
await compgen -G 'node/raft/snapshots/*/state.bin'
"$gale" activate exact
await test -e exact.halt -a -e acked.halt
sleep 2
"$gale" savepoint exact exact.savepoint
"$gale" backup backup.tar
for name in "${names[@]}"; do "$gale" status "$name"; done
crash

cd "$work/fixtures"
rm ./*/making ./*/job ./*/*.halt ./*/*.stall cluster/node/workers/*/worker.log
if grep -rlF -e "$work" -e "$here" .; then
  echo "those files hold a path of this machine" >&2
  exit 1
fi
tar --sort=name --owner=0 --group=0 --numeric-owner -c cluster local | gzip -9n >"$out"
