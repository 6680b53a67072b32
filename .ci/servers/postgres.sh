#!/bin/sh
# Installs Debian's PostgreSQL for the tests, unless one is there. It makes no database cluster, so no service runs.
set -eu
for program in /usr/lib/postgresql/*/bin/initdb; do
	[ -x "$program" ] && exit 0
done
command -v initdb >/dev/null && exit 0
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
install() { $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"; }
$sudo apt-get update -qq
install postgresql-common
$sudo mkdir -p /etc/postgresql-common/createcluster.d
echo 'create_main_cluster = false' | $sudo tee /etc/postgresql-common/createcluster.d/no-main-cluster.conf >/dev/null
install postgresql
