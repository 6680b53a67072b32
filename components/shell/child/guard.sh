# Waits for its stdin to close, as it does when the worker stops the child or dies, and then removes all
# that the child left. $1 is the child's folder, and $2 an entry of its environment.
trap '' HUP INT TERM
echo
read -r _
# On Linux this finds the descendants that have left the process group too. It repeats for those that
# were forked meanwhile.
for _ in 1 2 3 4 5; do
	marked=$(grep -lsF -e "$2" /proc/[0-9]*/environ)
	[ -n "$marked" ] || break
	for file in $marked; do
		pid=${file#/proc/}
		kill -s KILL "${pid%/environ}"
	done
done
rm -rf "$1"
kill -s KILL 0
