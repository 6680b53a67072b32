package topology

// Presence is what a task knows of a field that it takes from the records it reads. See Task.NoteField.
type Presence struct {
	// Found says that a record has had the field, even as null. The rest is for a field that none has had.
	Found bool
	// Nearest is the key of those records that is most like the field's name, if they have any. Distance ranks it
	// against the keys that other tasks note: the lowest is shown.
	Nearest  string
	Distance int
	// Misspelled says that Nearest is so like the field's name that it is probably what was meant.
	Misspelled bool
}
