package placeholder

import "regexp"

// spelling is one way in which other tools write a placeholder.
type spelling struct {
	// shape stands for a match in a message that may not quote the text.
	shape string
	// pattern has the placeholder as its first group.
	pattern *regexp.Regexp
}

func spelled(shape, pattern string) spelling { return spelling{shape, regexp.MustCompile(pattern)} }

var (
	marked        = spelled("${NAME}", `([$%]\{\{?[^{}]+\}\}?|\$\([^()]+\))`)
	doubleBraces  = spelled("{{NAME}}", `(\{\{[^{}"]+\}\})`)
	goTemplate    = spelled("{{ .NAME }}", `(\{\{[-\s.][^{}]*\}\})`)
	anyBraces     = spelled("{NAME}", `(\{[^{}]*\})`)
	nameInBraces  = spelled("{NAME}", `(\{\s*[.$]?[\pL_][\pL\d_./ -]*\})`)
	angleBrackets = spelled("<NAME>", `(<[A-Za-z][\w-]*>)`)
	// A $ inside a word is ordinary, as in orders$archive.
	variable = spelled("$NAME", `(?:^|[^\pL\d$])(\$[A-Za-z_]\w*)`)
	// OData has $filter and $metadata, and a password's hash has $2a$10$Ab.
	upperVariable = spelled("$NAME", `(?:^|[^\pL\d$])(\$[A-Z][A-Z\d_]+)(?:$|[^\w$])`)
	wholeVariable = spelled("${NAME}", `^(\$\{(?:[A-Z][A-Z\d_]+|params\.\w+)\})$`)
	// Neither of the next two matches percent-encoding, in which two hex digits follow every %.
	windowsVariable = spelled("%NAME%", `(%[A-Za-z_]\w{2,}%)(?:$|[^[:xdigit:]]|[[:xdigit:]](?:$|[^[:xdigit:]]))`)
	percent         = spelled("%Y", `(%Y|%-?[ymdHIMSFTDjsbBGUVW]|%\(\w+\)[sd])(?:$|[^\pL\d])`)
	tilde           = spelled("~", `^(~(?:[a-z_][\w-]*)?)(?:$|/)`)
)

// spellings has, for each Kind, those that are not ordinary text there.
var spellings = map[Kind][]spelling{
	Path:     {tilde, marked, doubleBraces, anyBraces, variable, windowsVariable, percent, angleBrackets},
	Glob:     {tilde, marked, doubleBraces, anyBraces, variable, windowsVariable, percent, angleBrackets},
	Name:     {marked, doubleBraces, anyBraces, variable, windowsVariable, percent, angleBrackets},
	Key:      {marked, doubleBraces, variable, windowsVariable, percent, angleBrackets},
	Template: {marked, goTemplate, variable, windowsVariable, percent, angleBrackets},
	URL:      {marked, doubleBraces, nameInBraces, upperVariable, windowsVariable, percent, angleBrackets},
	Header:   {marked, doubleBraces, nameInBraces, upperVariable, windowsVariable, percent},
	Password: {wholeVariable},
}

var (
	// ordinary is a GUID, or the user or the group that Azure Event Hubs gives to Kafka clients.
	ordinary   = regexp.MustCompile(`\{[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}\}|^\$(ConnectionString|Default)$`)
	globEscape = regexp.MustCompile(`\\[^\pL\d]|\[[^\]]\]`)
	// The last form is that of PostgreSQL's keywords, as in host=db password='a b'.
	urlPassword = regexp.MustCompile(`(://[^/:@]*:)([^/]*)(@)|([?&](?:ssl)?password=)([^&]*)|((?:^|\s)(?:ssl)?password\s*=\s*)(?:'((?:\\.|[^'])*)'|(\S*))`)
)

// Holds reports whether a setting of some kind would be refused for its text.
func Holds(kind Kind, text string) bool {
	_, found := find(kind, text)
	return found != ""
}

// find returns a placeholder in text and its spelling, or "" if there is none.
func find(kind Kind, text string) (spelling, string) {
	switch kind {
	case Glob:
		text = globEscape.ReplaceAllString(text, "?")
	case URL:
		for _, m := range urlPassword.FindAllStringSubmatch(text, -1) {
			if s, found := find(Password, m[2]+m[5]+m[7]+m[8]); found != "" {
				return s, found
			}
		}
		text = urlPassword.ReplaceAllString(text, "$1$3$4$6")
	}
	text = ordinary.ReplaceAllString(text, "0")
	for _, s := range spellings[kind] {
		if m := s.pattern.FindStringSubmatch(text); m != nil {
			return s, m[1]
		}
	}
	return spelling{}, ""
}
