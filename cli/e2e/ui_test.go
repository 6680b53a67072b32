package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/galestream/gale/api/types"
)

// markup would make an element if a page took it for more than text.
const markup = "<img src=x id=injected onerror=alert(1)>"

func linkFor(c cluster, flags ...string) string {
	c.t.Helper()
	return strings.TrimSpace(c.knowing(secret).ok(append([]string{"ui"}, flags...)...))
}

func TestUILinkIsToANodeThatAnswers(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	dead, live := "http://127.0.0.1:"+strconv.Itoa(c.freePort()), c.URLs()[1]
	if got, want := c.with("GALE_ADDR="+dead+","+live).ok("ui"), live+"/#token="+c.Token+"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	_, token, _ := strings.Cut(linkFor(c, "--user", "wall", "--role", "viewer"), "#token=")
	if who := c.api(c.Nodes[0]).sending("Authorization", "Bearer "+token).call(200, "GET /api/v1/whoami", ""); who["user"] != "wall" || who["role"] != "viewer" {
		t.Errorf("the link is for %v", who)
	}
	wantText(t, c.with("GALE_ADDR="+dead).fails(1, "ui"), "no node answers")
	wantText(t, c.knowing(otherSecret).fails(1, "ui"), "the secret is not this cluster's")
	wantText(t, c.fails(1, "ui", "--role", "viewer"), "needs the cluster's secret")
	wantText(t, c.fails(2, "ui", "--role", "king"), "unknown role")
}

func TestUISubmitsAndSteersByRole(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	c := sharedCluster(t)
	j, home := c.newJob(), c.URLs()[0]
	page := home + "/#/topologies/" + j.name

	b.visit(home)
	b.shows("main", "Run gale ui")
	b.fill("[name=token]", "not.a.token")
	b.press("button", "Sign in")
	b.shows("[role=alert]", "not this cluster's")

	b.visit(linkFor(c, "--user", markup, "--role", "operator"))
	b.shows(".who", regexp.QuoteMeta(markup))
	b.until("location.hash === '#/' && document.cookie === ''")

	spec := "name: " + j.name + "\nspouts: [{id: numbers, type: sequence, with: {rate: 50}}]\nbolts:\n  - {id: even, type: filter, with: {where: n % 2 == 0}, inputs: [{from: numbers}]}\n"
	b.press("a", "Submit a topology")
	b.fill("#spec", strings.Replace(spec, "filter", strconv.Quote(markup), 1))
	b.press("button", "^Submit")
	b.shows("#refusal", "line 4.*"+regexp.QuoteMeta(markup))
	b.until("document.querySelector('.fault').dataset.line === '4' && document.activeElement.id === 'spec' && !window.injected")
	b.fill("#spec", spec)
	b.press("button", "Check")
	b.shows("[aria-label=Plan]", "valid.*1 worker")
	b.press("button", "^Submit")
	b.shows("#status", "^active")
	b.shows(".heading", "by "+regexp.QuoteMeta(markup))

	b.press("button", "Kill")
	b.shows("dialog", "Kill "+j.name)
	b.do(chromedp.KeyEvent(kb.Escape))
	b.until("!document.querySelector('dialog').open && document.activeElement.textContent === 'Kill'")
	for _, step := range [][2]string{{"Deactivate", types.Inactive}, {"Activate", types.Active}} {
		b.press(".heading button", step[0])
		b.press("dialog button", step[0])
		j.awaitStatus(step[1])
		b.shows("#status", "^"+step[1])
	}
	b.press(".heading button", "Rebalance")
	b.fill("[name='executors.even']", "5000")
	b.press("dialog button", "Rebalance")
	b.shows("dialog [role=alert]", "even cannot have 5000 executors")
	b.fill("[name='executors.even']", "3")
	b.fill("[name=workers]", "2")
	b.press("dialog button", "Rebalance")
	j.await("the new shape", func(t types.Topology) bool { return len(t.Workers) == 2 && t.Component("even").Executors == 3 })

	for _, role := range []string{"operator", "viewer"} {
		b.visit(linkFor(c, "--user", "other", "--role", role))
		b.shows(".who", "other "+role)
		b.press("a", j.name)
		b.shows("#status", "active")
		b.lacks("button", "Kill|Rebalance|ctivate")
	}
	b.lacks("a", "Submit")

	b.visit(linkFor(c))
	b.shows(".who", "^admin")
	b.visit(page)
	b.press(".heading button", "Kill")
	b.fill("[name=wait]", "0")
	b.press("dialog button", "Kill")
	b.shows("#status", "killed")
	b.lacks(".heading button", "Kill|Rebalance|ctivate")
	b.press(".heading button", "Resume")
	b.press("dialog button", "Resume")
	b.shows("#status", "active")
	b.visit(page + "-not")
	b.shows("main", "There is no topology")

	b.press("button", "Sign out")
	b.until("sessionStorage.length === 0")
}

func TestUIForeignPageChangesNothing(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	c := sharedCluster(t)
	j, home := c.newJob(), c.URLs()[0]
	c.ok("submit", c.write("job.yaml", fmt.Sprintf("{name: %[1]s, spouts: [{id: posts, type: http, with: {name: %[1]s, public: true}}]}", j.name)))
	j.awaitStatus(types.Active)
	foreign := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html><main>elsewhere</main>")) }))
	defer foreign.Close()

	b.visit(linkFor(c))
	b.shows(".who", "admin")
	b.visit(foreign.URL)
	b.shows("main", "elsewhere")
	// The page cannot read a reply, and even with a token, the browser gets no leave to send it.
	outcomes := evaluate[[]string](b, fmt.Sprintf(`(async (api, name, headers) => {
		const blind = {method: "POST", mode: "no-cors", credentials: "include"};
		const results = await Promise.allSettled([
			fetch(api + "/topologies/" + name + "/deactivate", blind),
			fetch(api + "/ingest/" + name, {...blind, body: "{}"}),
			fetch(api + "/topologies/" + name, {method: "DELETE", headers}),
			fetch(api + "/cluster", {headers}),
		]);
		return results.map(r => r.value?.type ?? r.status);
	})(%q, %q, {Authorization: %q})`, home+"/api/v1", j.name, "Bearer "+c.Token))
	if want := []string{"opaque", "opaque", "rejected", "rejected"}; !slices.Equal(outcomes, want) {
		t.Errorf("the calls ended as %q", outcomes)
	}
	c.api(c.Nodes[0]).call(200, "POST "+types.IngestPath+j.name, "[{}, {}]")
	if status := j.await("the records", func(t types.Topology) bool { return t.Components[0].Acked >= 2 }); status.Status != types.Active || status.Components[0].Emitted != 2 {
		t.Errorf("the topology is now %+v", status)
	}
}

func TestUIOutlivesTheLeaderThatServedIt(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	sh := newShell(t)
	dev := startDev(sh, "--port", "0", "--restart-after", "0")
	link := dev.prints(`^web UI: (http://\S+/)(#token=\S+)$`)
	b.visit(link[1] + link[2])
	b.shows("[aria-label=Topologies]", "No topologies yet")
	b.shows("[data-tile='Nodes alive']", "3 of 3")

	var view types.Cluster
	eventually(t, "a leader", func() bool {
		view = ask[types.Cluster](sh, "nodes")
		return view.Leader != ""
	})
	leader := view.Nodes[slices.IndexFunc(view.Nodes, func(n types.Node) bool { return n.Name == view.Leader })]
	others := slices.DeleteFunc(view.Nodes, func(n types.Node) bool { return n.Name == leader.Name })
	anyOther := "(" + others[0].Name + "|" + others[1].Name + ")"
	b.visit(leader.API + "/" + link[2])
	b.until(fmt.Sprintf("location.origin === %q", leader.API))
	b.shows(".connection", "Live from node")

	check(t, syscall.Kill(leader.PID, syscall.SIGKILL))
	b.shows(".connection", "Live from "+anyOther)
	b.shows("[data-tile=Leader]", anyOther)
	b.shows("[aria-label=Nodes] tr", leader.Name+"dead")
	b.shows(".timeline li", "election"+anyOther)
	b.press("a", "Submit a spec")
	b.press("button", "^Submit")
	b.shows("#status", "^active")

	// A timer that is set later and for longer fires later, so the page's own has had its turn.
	if calls := evaluate[int](b, `(async () => {
		let calls = 0;
		Object.defineProperty(document, "hidden", {value: true, configurable: true});
		const real = fetch;
		window.fetch = (url, options) => (calls += url.endsWith("/cluster"), real(url, options));
		await new Promise(done => setTimeout(done, 1500));
		delete document.hidden;
		return calls;
	})()`); calls > 0 {
		t.Errorf("the page made %d calls while hidden", calls)
	}

	check(t, syscall.Kill(others[0].PID, syscall.SIGKILL))
	b.shows(".warning", "no leader")
	dev.signal(syscall.SIGTERM).exits(0)
	b.shows(".warning", "Disconnected.*What you see is from")
	b.shows("h1", "numbers")
}
