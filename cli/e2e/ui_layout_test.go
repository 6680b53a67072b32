package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// uiCheckLayout has the page lay out random acyclic graphs.
func uiCheckLayout(t *testing.T, b browser) {
	const width, height = 100, 50
	type link struct {
		From string `json:"from"`
		To   string `json:"to"`
	}
	type layout struct {
		Width, Height float64
		Boxes         map[string]struct{ X, Y float64 }
		Routes        []struct{ Path string }
	}
	rapid.Check(t, func(t *rapid.T) {
		ids, links := []string{}, []link{}
		for to := range rapid.IntRange(1, 40).Draw(t, "components") {
			ids = append(ids, strconv.Itoa(to))
			for _, from := range rapid.SliceOfNDistinct(rapid.IntRange(0, to), 0, min(3, to), rapid.ID).Draw(t, "inputs") {
				if from != to {
					links = append(links, link{ids[from], ids[to]})
				}
			}
		}
		graph, _ := json.Marshal([]any{rapid.Permutation(ids).Draw(t, "order"), links})
		got, err := tryScript[layout](b, fmt.Sprintf(`import("/ui/layout.js").then(({layOut}) => layOut(...%s, {width: %d, height: %d, across: 60, down: 20}))
			.then(l => ({Width: l.width, Height: l.height, Routes: l.routes.map(r => ({Path: r.path})), Boxes: Object.fromEntries([...l.boxes].map(([id, p]) => [id, {X: p.x, Y: p.y}]))}))`,
			graph, width, height))
		if err != nil || len(got.Boxes) != len(ids) || len(got.Routes) != len(links) {
			t.Fatalf("got %+v (error %v)", got, err)
		}
		for id, box := range got.Boxes {
			if box.X < 0 || box.Y < 0 || box.X+width > got.Width || box.Y+height > got.Height {
				t.Fatalf("%s is outside %+v", id, got)
			}
			for otherID, other := range got.Boxes {
				if id != otherID && math.Abs(box.X-other.X) < width && math.Abs(box.Y-other.Y) < height {
					t.Fatalf("%s covers %s in %+v", id, otherID, got)
				}
			}
		}
		for _, l := range links {
			if got.Boxes[l.From].X+width >= got.Boxes[l.To].X {
				t.Fatalf("%v does not go to the right in %+v", l, got)
			}
		}
	})
}
