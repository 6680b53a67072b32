package postgres

const (
	// recentBytes bounds what a task keeps of its last commits.
	recentBytes = 16 << 20
	// commitOverhead is about what a commit takes besides its rows.
	commitOverhead = 300
)

// recent has a task's last commits, oldest first, so that it can write them again if the database loses them.
type recent[C interface{ size() int }] struct {
	commits []C
	bytes   int
}

// add returns the commits that no longer fit, which may include the new one.
func (r *recent[C]) add(c C) (dropped []C) {
	r.commits = append(r.commits, c)
	r.bytes += c.size() + commitOverhead
	for r.bytes > recentBytes {
		dropped = append(dropped, r.commits[0])
		r.bytes -= r.commits[0].size() + commitOverhead
		clear(r.commits[:1])
		r.commits = r.commits[1:]
	}
	return dropped
}
