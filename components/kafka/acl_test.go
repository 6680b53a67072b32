package kafka_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/galestream/gale/components/kafka"
	"github.com/galestream/gale/components/tlsconfig"
	server "github.com/galestream/gale/internal/servers/kafka"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// grant is an ACL, and the words by which an error must name it.
type grant struct {
	acl  *kadm.ACLBuilder
	text string
}

// tenant is a user who has a topic's name, and only the ACLs that a test grants.
type tenant struct{ topic }

func newTenant(t *testing.T) tenant {
	to := newTopic(t, 1)
	check(t, to.AddUser(t.Context(), to.name))
	return tenant{to}
}

func (u tenant) signIn() ([]string, *tlsconfig.Settings, *kafka.SASL) {
	return []string{u.SASLAddr}, &tlsconfig.Settings{CA: topology.Path(u.Cert)},
		&kafka.SASL{Mechanism: "scram-sha-256", User: u.name, Password: topology.Secret{Text: server.Password}}
}

func (u tenant) acl(operation kadm.ACLOperation, pattern kadm.ACLPattern) *kadm.ACLBuilder {
	return kadm.NewACLs().Allow("User:" + u.name).AllowHosts("*").Operations(operation).ResourcePatternType(pattern)
}

func (u tenant) onTopic(operation kadm.ACLOperation, text string) grant {
	return grant{u.acl(operation, kadm.ACLPatternLiteral).Topics(u.name), text + " on topic " + u.name}
}

// allow grants or revokes ACLs, and waits until the broker goes by that.
func (u tenant) allow(allowed bool, grants ...grant) {
	u.t.Helper()
	for _, g := range grants {
		var err error
		if allowed {
			_, err = u.admin.CreateACLs(u.t.Context(), g.acl)
		} else {
			_, err = u.admin.DeleteACLs(u.t.Context(), g.acl)
		}
		check(u.t, err)
		eventually(u.t, "the ACL to change", func() bool {
			found, err := u.admin.DescribeACLs(u.t.Context(), g.acl)
			return err == nil && (len(found[0].Described) > 0) == allowed
		})
	}
}

// names reports whether an error names the user, and these ACLs alone.
func (u tenant) names(err error, grants ...grant) bool {
	var texts []string
	for _, g := range grants {
		texts = append(texts, g.text)
	}
	_, named, _ := strings.Cut(fmt.Sprint(err), "user "+u.name+" needs ACLs that allow ")
	named, _, _ = strings.Cut(named, " (before Kafka 2.8")
	return named == strings.Join(texts, "; ")
}

// needsEach checks that a new task fails the topology without any one of the ACLs, and leaves all granted.
func (u tenant) needsEach(grants []grant, open func() (interface{ Close() error }, error)) {
	u.t.Helper()
	refused := func(missing ...grant) {
		u.t.Helper()
		missing = slices.CompactFunc(slices.Clone(missing), func(a, b grant) bool { return a.text == b.text })
		d, err := opened(u.t, open)
		if err == nil {
			check(u.t, d.Close())
		}
		if !topology.IsFatal(err) || !u.names(err, missing...) {
			u.t.Errorf("without %s, got %v", missing[0].text, err)
		}
	}
	refused(grants...)
	u.allow(true, grants...)
	for _, g := range grants {
		u.allow(false, g)
		refused(g)
		u.allow(true, g)
	}
}

// awaitOutage waits until some error names an ACL. None may blame a record, or fail the topology.
func (u tenant) awaitOutage(g grant, errs func() []error) {
	u.t.Helper()
	var last error
	defer func() { u.t.Logf("without %s: %v", g.text, last) }()
	eventually(u.t, "an error that names "+g.text, func() bool {
		return slices.ContainsFunc(errs(), func(err error) bool {
			if topology.IsFatal(err) || topology.IsBadRecord(err) {
				u.t.Fatalf("without %s, got %v", g.text, err)
			}
			last = err
			return topology.IsTransient(err) && u.names(err, g)
		})
	})
}

// Describe lets a client see a topic or a group, so without Read or Write it fails later than with nothing.
func eachWayToLackACLs(t *testing.T, test func(u tenant)) {
	t.Parallel()
	t.Run("nothing", func(t *testing.T) { test(newTenant(t)) })
	t.Run("describe", func(t *testing.T) {
		u := newTenant(t)
		describe := func() *kadm.ACLBuilder { return u.acl(kadm.OpDescribe, kadm.ACLPatternLiteral) }
		u.allow(true, grant{acl: describe().Topics("*")}, grant{acl: describe().Groups("*")}, grant{acl: describe().TransactionalIDs("*")})
		test(u)
	})
}

func TestTheSpoutNamesAMissingACL(t *testing.T) {
	eachWayToLackACLs(t, func(u tenant) {
		s := u.spout()
		s.Group = u.name
		s.Brokers, s.TLS, s.SASL = u.signIn()
		grants := []grant{u.onTopic(kadm.OpRead, "Read"), {u.acl(kadm.OpRead, kadm.ACLPatternLiteral).Groups(u.name), "Read on group " + u.name}}
		u.needsEach(grants, func() (interface{ Close() error }, error) { return jobtest.UseSpout(s) })

		d := u.open(s)
		var read []any
		step := func() []error {
			emits, err := d.Poll()
			for _, e := range emits {
				read = append(read, e.Values[0])
			}
			check(u.t, d.AckAll())
			_, notSaved := d.SavePositions()
			check(u.t, notSaved)
			return append(d.Reported(), err)
		}
		for i, g := range grants {
			u.allow(false, g)
			u.write(0, g.text)
			u.awaitOutage(g, step)
			u.allow(true, g)
			eventually(u.t, "the spout to go on", func() bool {
				step()
				return u.committed() == int64(i+1)
			})
		}
		equal(u.t, read, []any{grants[0].text, grants[1].text})
	})
}

func (u tenant) bolt() kafka.Bolt {
	b := u.pairs()
	b.Brokers, b.TLS, b.SASL = u.signIn()
	return b
}

func (u tenant) boltNeedsEach(grants []grant, config jobtest.Option) {
	u.t.Helper()
	u.needsEach(grants, func() (interface{ Close() error }, error) {
		return jobtest.UseBolt(u.bolt(), config, jobtest.From("in", "k", "v"))
	})
}

func TestTheBoltNamesAMissingACL(t *testing.T) {
	t.Parallel()
	for _, guarantee := range []topology.Guarantee{topology.AtMostOnce, topology.AtLeastOnce} {
		t.Run(string(guarantee), func(t *testing.T) {
			eachWayToLackACLs(t, func(u tenant) {
				config := jobtest.Config(topology.Config{Guarantee: guarantee})
				write := u.onTopic(kadm.OpWrite, "Write")
				u.boltNeedsEach([]grant{write}, config)

				// The first write of a task asks for a producer id, which is denied in another way.
				d := u.openBolt(u.bolt(), config)
				for _, value := range []string{"first", "later"} {
					u.allow(false, write)
					reported := len(d.Reported())
					in := d.Feed(nil, value)
					u.awaitOutage(write, func() []error { return append(d.Reported()[reported:], in.Err()) })
					u.allow(true, write)
					eventually(u.t, "the bolt to go on", func() bool {
						err := in.Wait()
						if err != nil && !errors.Is(err, jobtest.ErrImpatient) {
							in = d.Feed(nil, value)
						}
						return err == nil
					})
				}
				equal(u.t, u.contents(), [][]any{{"first", nil}, {"later", nil}})
			})
		})
	}
}

func (u tenant) exactlyOnceGrants() []grant {
	return []grant{
		u.onTopic(kadm.OpWrite, "Write and Read"), u.onTopic(kadm.OpRead, "Write and Read"),
		{u.acl(kadm.OpWrite, kadm.ACLPatternPrefixed).TransactionalIDs("gale-"), "Write on transactional ids that start with gale-"},
		{u.acl(kadm.OpRead, kadm.ACLPatternPrefixed).Groups("gale-"), "Read on groups that start with gale-"},
	}
}

func TestTheExactlyOnceBoltNamesAMissingACL(t *testing.T) {
	eachWayToLackACLs(t, func(u tenant) {
		grants := u.exactlyOnceGrants()
		u.boltNeedsEach(grants, exactlyOnce)

		d := u.openBolt(u.bolt(), exactlyOnce)
		var want [][]any
		for i, g := range slices.Concat(grants, grants[:1]) {
			value := fmt.Sprint(i)
			batch := u.prepare(d, uint64(i+1), value)
			u.allow(false, g)
			u.awaitOutage(g, func() []error { return []error{u.commit(d, batch)} })
			u.allow(true, g)
			eventually(u.t, "the commit", func() bool { return u.commit(d, batch) == nil })
			want = append(want, []any{value, nil})
		}
		eventually(u.t, "the last commit to show", func() bool { return len(u.contents()) >= len(want) })
		equal(u.t, u.contents(), want)
	})
}

func TestARestartedTaskWaitsForAMissingACL(t *testing.T) {
	u := newTenant(t)
	s := u.spout()
	s.Brokers, s.TLS, s.SASL = u.signIn()
	u.awaitOutage(u.onTopic(kadm.OpRead, "Read"), func() []error {
		_, err := jobtest.UseSpout(s, jobtest.Restarted())
		return []error{err}
	})
	u.awaitOutage(u.onTopic(kadm.OpWrite, "Write"), func() []error {
		_, err := jobtest.UseBolt(u.bolt(), jobtest.Restarted(), jobtest.From("in", "k", "v"))
		return []error{err}
	})
}

func TestARestoredBatchNamesTheTopicOfBeforeAnUpdate(t *testing.T) {
	u := newTenant(t)
	old := u
	old.name = newName(t)
	check(t, u.CreateTopic(t.Context(), old.name, 1))
	batch := old.prepare(old.openBolt(old.pairs(), exactlyOnce), 1, "a")
	u.allow(true, u.exactlyOnceGrants()...)
	d := u.openBolt(u.bolt(), exactlyOnce)
	u.awaitOutage(old.onTopic(kadm.OpWrite, "Write and Read"), func() []error { return []error{u.commit(d, batch)} })
}
