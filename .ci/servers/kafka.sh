#!/usr/bin/env bash
# Installs the Kafka broker that internal/servers/kafka runs: a Java runtime, and jars from Maven Central.
set -euo pipefail
cd "$(dirname "$0")"
jars=$PWD/../kafka

missing=()
command -v java >/dev/null || missing+=(default-jre-headless)
cmp -s kafka.pom.xml "$jars/installed" || command -v mvn >/dev/null || missing+=(maven)
if ((${#missing[@]})); then
	if ! command -v apt-get >/dev/null; then
		echo "The Kafka tests need Java 17 or later, and Maven." >&2
		exit 1
	fi
	sudo=
	[ "$(id -u)" = 0 ] || sudo=sudo
	$sudo apt-get update -qq
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

if ! cmp -s kafka.pom.xml "$jars/installed"; then
	rm -rf "$jars"
	mvn --batch-mode --quiet --file kafka.pom.xml org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
		-DincludeScope=runtime -DoutputDirectory="$jars"
	cp kafka.pom.xml "$jars/installed"
fi
