package postgres_test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	server "github.com/galestream/gale/internal/servers/postgres"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func TestConnectionsAndCommits(t *testing.T) {
	t.Parallel()
	s := server.ForTest(t)
	tests := map[string]func(*testing.T){}
	add := func(name string, test func(*pipeline), guarantees ...topology.Guarantee) {
		for _, guarantee := range guarantees {
			tests[name+"/"+string(guarantee)] = func(t *testing.T) { test(newPipeline(t, s, guarantee)) }
		}
	}
	exact, once := topology.ExactlyOnce, topology.AtLeastOnce
	add("keywords", theKeywordFormWorks, once)
	add("password", aNewPasswordIsRead, once)
	add("lost reply", func(p *pipeline) { aCommitIsWrittenOnce(p, dropReply) }, once, exact)
	add("lost commit", func(p *pipeline) { aCommitIsWrittenOnce(p, dropCommit) }, once, exact)
	add("silence", func(p *pipeline) { aCommitIsWrittenOnce(p, goSilent) }, once, exact)
	add("slow letters", slowDeadLettersBlockNoOne, exact)
	add("moved", aMoveIsNoLossAndNoRepeat, exact)
	add("deleted", aDeletedMarkerRepeatsNothing, exact)
	add("savepoint", aSavepointRaisesNoAlarm, exact)
	add("restored", aRestoredBatchIsWrittenAgain, exact)
	add("published", aPublishedBatchIsNotRepeated, exact)
	add("cleanup", onlyExpiredRowsAreRemoved, exact)
	add("grants", theDocumentedGrantsAreEnough, exact, once)
	add("expired", anExpiredMarkerRepeatsNothing, exact)
	together(t, tests)

	// These disturb the whole server.
	t.Run("standby", func(t *testing.T) { aCommitWaitsForItsStandby(newPipeline(t, s, once)) })
	for _, guarantee := range []topology.Guarantee{exact, once} {
		t.Run("crash/"+string(guarantee), func(t *testing.T) { aCrashIsNoLoss(newPipeline(t, s, guarantee)) })
	}
}

func aCrashIsNoLoss(p *pipeline) {
	p.run()
	p.write(10)
	must(p.T, p.Restart())
	p.wantNoAlarm()
	p.wantAll()
}

func theKeywordFormWorks(p *pipeline) {
	p.url = fmt.Sprintf("host=db.invalid hostaddr=127.0.0.1 port=%d user=gale password='%s' dbname=postgres keepalives=1 keepalives_idle=30 "+
		"gssencmode=disable tcp_user_timeout=5000 fallback_application_name=mine", p.Port, p.Password)
	p.run()
	p.write(1)
	p.want("select count(*) from pg_stat_activity where application_name = 'mine'", "1")
	p.stop()
}

// asNewUser makes a user who may only use the schema, and has the pipeline connect as that one.
func (p *pipeline) asNewUser() {
	p.in("create role @ login password 'first'; grant usage on schema @ to @; grant insert on @.t to @")
	p.url = strings.Replace(p.url, "gale:"+p.Password, p.schema+":first", 1)
}

func aNewPasswordIsRead(p *pipeline) {
	p.asNewUser()
	bolt := p.bolt()
	bolt.Password.File = filepath.Join(p.TempDir(), "password")
	must(p.T, os.WriteFile(bolt.Password.File, []byte("first"), 0o600))
	d, err := jobtest.UseBolt(bolt, jobtest.From("rows", "n"))
	must(p.T, err)
	defer d.Close()
	must(p.T, os.WriteFile(bolt.Password.File, []byte("second"), 0o600))
	p.in("alter role @ password 'second'; select pg_terminate_backend(pid, 30000) from pg_stat_activity where usename = '@'")
	must(p.T, d.Feed(1).Wait())
}

// fault is what a proxy does to the commit of the transaction that has a certain row.
type fault int

const (
	dropReply fault = iota
	dropCommit
	goSilent
)

const markedRow = "marked for a fault"

// proxy has the pipeline connect through one, and returns whether that has done its fault.
func (p *pipeline) proxy(f fault) *atomic.Bool {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(p.T, err)
	p.Cleanup(func() { listener.Close() })
	target := fmt.Sprint("127.0.0.1:", p.Port)
	p.url = strings.Replace(p.url, target, listener.Addr().String(), 1)
	done := new(atomic.Bool)
	forward := func(client net.Conn) {
		defer client.Close()
		upstream, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer upstream.Close()
		var muted atomic.Bool
		go func() {
			for buffer := make([]byte, 64<<10); ; {
				n, err := upstream.Read(buffer)
				if err != nil || muted.Load() {
					return
				}
				_, _ = client.Write(buffer[:n])
			}
		}()
		for buffer, marked := make([]byte, 64<<10), false; ; {
			n, err := client.Read(buffer)
			marked = marked || bytes.Contains(buffer[:n], []byte(markedRow))
			if marked && bytes.HasSuffix(buffer[:n], []byte("\x0bcommit\x00")) && !done.Swap(true) {
				muted.Store(true)
				if f != dropCommit {
					_, _ = upstream.Write(buffer[:n])
				}
				if f == goSilent {
					<-p.Context().Done()
				}
				return
			}
			if _, failed := upstream.Write(buffer[:n]); err != nil || failed != nil {
				return
			}
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go forward(client)
		}
	}()
	return done
}

func aCommitIsWrittenOnce(p *pipeline, f fault) {
	done := p.proxy(f)
	if f == goSilent {
		p.patience = 2 * time.Second
	}
	p.run()
	p.write(1)
	p.send(1, markedRow)
	p.await("the fault", done.Load)
	if f == goSilent {
		p.awaitLog("no progress for 2s")
	}
	p.wantNoAlarm()
	p.wantAll()
}

func aCommitWaitsForItsStandby(p *pipeline) {
	require := func(names string) {
		p.sql("alter system set synchronous_standby_names = '" + names + "'")
		p.sql("select pg_reload_conf()")
	}
	p.patience = 1500 * time.Millisecond
	p.run()
	require("absent")
	p.await("a commit to wait", func() bool {
		p.send(1, "")
		return p.sql("select count(*) from pg_stat_activity where wait_event = 'SyncRep'") == "1"
	})
	p.awaitLog("waits for a synchronous standby")
	p.await("it to outlast the patience", func() bool {
		p.send(1, "")
		return p.sql("select count(*) from pg_stat_activity where wait_event = 'SyncRep' and now() - query_start > '2s'") == "1"
	})
	require("")
	p.wantAll()
	p.stop()
}
