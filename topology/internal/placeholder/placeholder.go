// Package placeholder finds text such as {day}, ${HOME} or %Y in the settings that would take it literally, and so
// read or write a place that the user did not mean.
package placeholder

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Kind says what a setting names, and so which characters are ordinary in it.
type Kind string

// The kinds that a field's place tag can give.
const (
	// Name is that of a topic, a table, a host or the like.
	Name Kind = "name"
	// Key is a Redis key, in which single braces are a hash tag.
	Key Kind = "key"
	// Template is a Key that expands {field}, and has double braces for a hash tag.
	Template Kind = "template"
	URL      Kind = "url"
	Header   Kind = "header"
)

// The kinds that a field's type gives.
const (
	Path Kind = "path"
	Glob Kind = "glob"
	// Password is a secret with no tag. It may have any characters, but may not be just a variable.
	Password Kind = "password"
)

// The types are known by name because their package imports this one.
const (
	pathType   = "topology.Path"
	globType   = "topology.Glob"
	secretType = "topology.Secret"
)

// maxDepth ends any cycle in a component's settings.
const maxDepth = 8

// Finding is a setting that has a placeholder.
type Finding struct {
	// Key leads to it from the component's settings, as in tls.ca or brokers[1].
	Key string
	// Problem says what is wrong and what to write instead. It quotes no part of a secret.
	Problem string
}

// Find returns the first setting of a component that has a placeholder which it does not expand, or nil. It skips the
// keys in literal, and all that is under them. If a path starts with the folder base, that part does not count.
func Find(settings any, literal []string, base string) *Finding {
	return finder{literal, base}.in(reflect.ValueOf(settings), "", "", maxDepth)
}

type finder struct {
	literal []string
	base    string
}

func (f finder) in(v reflect.Value, key string, kind Kind, depth int) *Finding {
	if depth == 0 || !v.IsValid() || slices.Contains(f.literal, key) {
		return nil
	}
	switch v.Type().String() {
	case pathType:
		kind = cmp.Or(kind, Path)
	case globType:
		kind = cmp.Or(kind, Glob)
	case secretType:
		return cmp.Or(
			inSecret(v.FieldByName("Text").String(), key, cmp.Or(kind, Password)),
			f.inVariable(v.FieldByName("Env").String(), key+".env"),
			f.in(v.FieldByName("File"), key+".file", Path, depth),
		)
	}
	var found *Finding
	switch v.Kind() {
	case reflect.String:
		return f.inText(v.String(), key, kind)
	case reflect.Pointer, reflect.Interface:
		return f.in(v.Elem(), key, kind, depth-1)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if name, ok := keyOf(field); ok && found == nil {
				found = f.in(value, strings.Trim(key+"."+name, "."), Kind(field.Tag.Get("place")), depth-1)
			}
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && found == nil; i++ {
			found = f.in(v.Index(i), fmt.Sprintf("%s[%d]", key, i), kind, depth-1)
		}
	case reflect.Map:
		names := v.MapKeys()
		slices.SortFunc(names, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
		for i := 0; i < len(names) && found == nil; i++ {
			found = f.in(v.MapIndex(names[i]), key+"."+names[i].String(), kind, depth-1)
		}
	}
	return found
}

// keyOf returns the key of a field that is a setting, which is "" for an embedded one. A field with no json tag is a
// program's own, and may be large or in use.
func keyOf(field reflect.StructField) (key string, ok bool) {
	key, _, _ = strings.Cut(field.Tag.Get("json"), ",")
	return key, field.Anonymous || field.IsExported() && key != "" && key != "-"
}

func (f finder) inText(text, key string, kind Kind) *Finding {
	written := text
	if rest, ok := strings.CutPrefix(text+"/", f.base+"/"); ok {
		written = "/" + rest
	}
	_, found := find(kind, written)
	if found == "" {
		return nil
	}
	advice := "write the name itself"
	switch kind {
	case Path:
		advice = "write the path in full"
	case Glob:
		advice = "write the path in full, or with the wildcards *, ? and [a-z]"
	case Template:
		advice = "write {field} for a field's value"
	}
	return &Finding{key, fmt.Sprintf("%.200q has the placeholder %.80q, which this setting does not expand; %s", text, found, advice)}
}

func inSecret(text, key string, kind Kind) *Finding {
	s, found := find(kind, text)
	if found == "" {
		return nil
	}
	return &Finding{key, fmt.Sprintf("it has a placeholder like %s, which this setting does not expand; write the value itself, or take all of it from the nodes' environment with {env: NAME}", s.shape)}
}

// inVariable does not quote the name, since a secret may have been put there by mistake.
func (f finder) inVariable(name, key string) *Finding {
	s, found := find(Name, name)
	if found == "" || slices.Contains(f.literal, key) {
		return nil
	}
	return &Finding{key, fmt.Sprintf("it has a placeholder like %s, which this setting does not expand; write just the variable's name, as in {env: DB_URL}", s.shape)}
}
