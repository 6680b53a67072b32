#!/bin/sh
# Installs Debian's Chromium for the tests of the web UI, unless one is there.
set -eu
if command -v chromium >/dev/null; then
	exit 0
fi
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core
