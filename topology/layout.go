package topology

// AckerID is the id of the bolt that Gale adds to track tuple trees.
const AckerID = "__acker"

// Executor is a range of one component's tasks that share a goroutine. It is the unit of scheduling.
type Executor struct {
	// ID is the executor's index in Spec.Executors.
	ID        int
	Component string
	// FirstTask is the id of its first task. Task ids start at 1 and run through the executors in order.
	FirstTask int
	Tasks     int
}

// Executors lays out a valid spec: the spouts, the bolts and then the ackers. The executors of one
// component differ by at most one task, larger first.
func (s *Spec) Executors() []Executor {
	var all []Executor
	nextTask := 1
	add := func(component string, executors, tasks int) {
		for i := range executors {
			n := tasks / executors
			if i < tasks%executors {
				n++
			}
			all = append(all, Executor{ID: len(all), Component: component, FirstTask: nextTask, Tasks: n})
			nextTask += n
		}
	}
	for c := range s.Components() {
		add(c.ID, c.Parallelism, c.TaskCount())
	}
	add(AckerID, s.Ackers(), s.Ackers())
	return all
}

// TaskIDs lists the ids of a component's tasks in order, or nothing if there is no such component.
func (s *Spec) TaskIDs(component string) []int {
	first := 1
	for c := range s.Components() {
		if c.ID == component {
			ids := make([]int, c.TaskCount())
			for i := range ids {
				ids[i] = first + i
			}
			return ids
		}
		first += c.TaskCount()
	}
	return nil
}
