package expression

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var texts = over(map[string]any{"s": "Åsa 日本😀", "raw": []byte("Åsa"), "none": nil, "users": []any{map[string]any{"name": "Éa"}}, "long": strings.Repeat("é", 1<<19)})

func TestTextIsCountedInCharacters(t *testing.T) {
	wantValues(t, texts, map[string]string{
		`[s[0:2], s[4:], s[:1], s[-3:-1], s[-99:2], s[5:99], s[3:1], s[:]]`:                    `["Ås","日本😀","Å","日本","Ås","本😀","","Åsa 日本😀"]`,
		`[s[0], s[-1], s[len(s) - 2], "éa"[1], lower(s)[0] + "!", first(s), last(s)]`:          `["Å","😀","本","a","å!","Å","😀"]`,
		`[get(s, 4), get(s, 7), get(s, -8), first(s[:0]), first(users).name[0]]`:               `["日",null,null,null,"É"]`,
		`[indexOf(s, "本"), lastIndexOf(s + s, "s"), indexOf(s, "x"), s[indexOf(s, " ") + 1:]]`: `[5,8,-1,"日本😀"]`,
		`[count(s, # > "z"), findIndex(s, # == "本"), map(s[:2], upper(#))]`:                    `[4,5,["Å","S"]]`,
		`let a = upper(s[1:4] + "@az[{"); [a, lower(a + "@AZ["), upper(s), upper(a[:0])]`:      `["SA @AZ[{","sa @az[{@az[","ÅSA 日本😀",""]`,
		`reduce(["b", "c", "a"], let u = upper(#); u > #acc ? u : #acc, "")`:                   `"C"`,
		`[len(raw), raw[2], string(raw[2:]), string(raw)[1:]]`:                                 `[4,115,"sa","sa"]`,
		`[1, none?.[0], none?.[0].a.b, none?.[1:], none?.[0] ?? 2, s?.[1:2], users?.[0].name]`: `[1,null,null,null,2,"s","Éa"]`,
		`all(1..9999, long[0:2] + long[-1] == "ééé")`:                                          `true`,
	})
	wantErrors(t, texts, map[string]string{
		`s[7]`:      `at column 2 of "s[7]": index out of range: 7 (the text has 7 characters)`,
		`s[-8]`:     "index out of range",
		`s[none:]`:  "expected a position, but found nil",
		`none[0]`:   "cannot fetch",
		`(1)[0]`:    "compile:",
		`[1][true]`: "compile:",
		`any(1..999, long[# % 2 * 200000 + 300000] == "")`: "steps",
		`any(1..999, any(long, true) && false)`:            "steps",
	})
}

func TestSlicesOfTextAgreeWithSlicesOfItsCharacters(t *testing.T) {
	e, err := CompileCondition(`let l = split(s, ""); s[i:j] == join(l[i:j]) && get(s, i) == get(l, i)`, []string{"s", "i", "j"})
	if err != nil {
		t.Fatal(err)
	}
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "é", "日", "😀", "\xff", "\xe6\x97", "\x80"}), 0, 8)
	rapid.Check(t, func(t *rapid.T) {
		record := values{strings.Join(pieces.Draw(t, "s"), ""), rapid.Int64Range(-12, 12).Draw(t, "i"), rapid.Int64Range(-12, 12).Draw(t, "j")}
		if same, err := e.Test(record); !same {
			t.Fatal("they differ:", err)
		}
	})
}

func TestALoopOverThePositionsOfTextTakesLinearSteps(t *testing.T) {
	wantValues(t, texts, map[string]string{
		`let a = long[:30000]; let b = upper(a); count(0..len(a) - 1, a[#] == "é" && b[#:# + 1] == "É" && a[-1 - #] == "é")`: `30000`,
	})
}

func TestPositionsInLongTextAreRightInAnyOrder(t *testing.T) {
	e, err := CompileCondition(`let l = split(s, ""); all(places, get(s, #) == get(l, #) && s[#:] == join(l[#:]))`, []string{"s", "places"})
	if err != nil {
		t.Fatal(err)
	}
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "é", "日", "😀", "\xff", "\xe6\x97", "\x80"}), 300, 300)
	rapid.Check(t, func(t *rapid.T) {
		record := values{strings.Join(pieces.Draw(t, "s"), ""), rapid.SliceOfN(rapid.Int64Range(-400, 400).AsAny(), 8, 8).Draw(t, "places")}
		if same, err := e.Test(record); !same {
			t.Fatal("they differ:", err)
		}
	})
}
