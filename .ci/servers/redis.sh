#!/bin/sh
# Installs Debian's Redis for the tests, unless one is there. The program is in redis-tools; the package
# redis-server adds only a system service and the name by which the program knows to be a server.
set -eu
if command -v redis-server >/dev/null || command -v redis-check-rdb >/dev/null; then
	exit 0
fi
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends redis-tools
