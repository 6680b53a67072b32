package topology

import "errors"

// ErrEnd is what Spout.Next returns when its input is over.
var ErrEnd = errors.New("end of input")

// marked wraps an error. The type Mark says how Gale is to handle it.
type marked[Mark any] struct{ error }

func (e marked[Mark]) Unwrap() error { return e.error }

func mark[Mark any](err error) error {
	if err == nil {
		return nil
	}
	return marked[Mark]{err}
}

func has[Mark any](err error) bool { return errors.As(err, new(marked[Mark])) }

type (
	fatal     struct{}
	transient struct{}
	badRecord struct{}
)

// Fatal marks an error that no retry can fix. Returned from any call but Close, it fails the whole topology.
func Fatal(err error) error { return mark[fatal](err) }

// IsFatal reports whether err was marked by Fatal.
func IsFatal(err error) bool { return has[fatal](err) }

// Transient marks a failure that is not the tuple's fault, such as a database that is down. The tuple
// is retried for as long as it takes, and never becomes a dead letter for that reason.
func Transient(err error) error { return mark[transient](err) }

// IsTransient reports whether err was marked by Transient.
func IsTransient(err error) bool { return has[transient](err) }

// BadRecord marks a failure that is surely the tuple's fault, such as text that does not parse. Its record is not
// retried, and Config.OnFailure applies at once. After an unmarked error Gale retries, and works out whose fault it is.
func BadRecord(err error) error { return mark[badRecord](err) }

// IsBadRecord reports whether err was marked by BadRecord.
func IsBadRecord(err error) bool { return has[badRecord](err) }
