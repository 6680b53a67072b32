# Waits for its stdin to close, as it does when the worker stops the child or dies, and then removes all
# that the child left. $folder is the child's, and $mark is in its environment.
trap '' HUP INT TERM
echo
read -r _
# On Linux this finds the descendants that have left the process group too. It repeats for those that
# were forked meanwhile.
for _ in 1 2 3 4 5; do
	marked=$(grep -lsF -e "GALE_CHILD=$mark" /proc/[0-9]*/environ)
	[ -n "$marked" ] || break
	for file in $marked; do
		pid=${file#/proc/}
		kill -s KILL "${pid%/environ}"
	done
done
rm -rf "$folder"
kill -s KILL 0
