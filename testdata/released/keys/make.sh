#!/usr/bin/env bash
# Usage: make.sh CHECKOUT OUT.tar.gz
# Makes the fixture of a release from a checkout of its source. It needs Linux, Go and GNU tar.
set -euo pipefail
checkout=$(realpath "$1") out=$(realpath "$2") here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cp -r "$checkout" "$work/source"
chmod -R u+w "$work/source"
mkdir "$work/source/released-keys" "$work/keys"
cp "$here/main.go" "$work/source/released-keys"
(cd "$work/source" && go build -buildvcs=false -o "$work/job" ./released-keys)

cd "$work/keys"
touch making
for price in 1.50 19.99 0.1 2.00 -7.25 1e-7 1234567.891; do
  echo "{\"price\":$price,\"day\":\"2026-07-01T00:00:00+02:00\",\"ts\":1782900000000}"
done >orders.jsonl
RELEASED_DIR=$PWD GALE_STATE_DIR=state "$work/job" &
sleep 5 # for a checkpoint that has every record
kill -9 $!
wait || true
rm making
tar --sort=name --owner=0 --group=0 --numeric-owner -C "$work" -c keys | gzip -9n >"$out"
