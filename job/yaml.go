package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/lockstep/lockstep/internal/option"
)

// Limits of a job file. A network of a thousand layers is well within them.
const (
	maxFileBytes = 256 << 10
	maxValues    = 10_000 // with aliases expanded
	maxKeyBytes  = 100
	maxDepth     = 64
)

// readFile returns the values in a YAML or JSON file.
func readFile(path string) (*node, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the job file: %w", err)
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxFileBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the job file: %w", err)
	case len(text) > maxFileBytes:
		return nil, fmt.Errorf("%s: a job file may have %d KiB at most: is this the data? Give the YAML file that names it", path, maxFileBytes>>10)
	}
	root, err := parse(string(text), func(line int) string { return fmt.Sprintf("%s:%d", path, line) })
	if err != nil {
		return nil, err
	}
	if root == nil || root.fields == nil {
		return nil, fmt.Errorf("%s: this is not a job file: it needs lines of `key: value`, with at least data, model and epochs", path)
	}
	root.place = path
	return root, nil
}

// parse returns the one YAML document in text, or nil if there is none. place names a line of it.
func parse(text string, place func(line int) string) (*node, error) {
	// The library counts some CRLFs as two lines.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	r := reader{place: place, anchors: map[string]*node{}}
	if at := strings.IndexByte(text, 0); at >= 0 {
		return nil, fmt.Errorf("%s: this is not text: save the job file as UTF-8", place(lineOf(text, at)))
	}
	tokens := lexer.Tokenize(text)
	if err := r.checkTokens(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, r.syntaxError(text, err)
	}
	var root *node
	for _, document := range file.Docs {
		if document.Body == nil || document.Body.Type() == ast.DirectiveType {
			continue
		}
		if root != nil {
			return nil, r.errorAt(document.Body.GetToken(), "a second YAML document starts here: remove the --- above it, or give each job its own file")
		}
		if root, err = r.read(document.Body, 1); err != nil {
			return nil, err
		}
	}
	return root, nil
}

func lineOf(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// reader turns a syntax tree into nodes. The library's own decoder would forget
// the lines, read 1e-3 as text and 010 as eight, and expand aliases without limit.
type reader struct {
	place   func(line int) string
	anchors map[string]*node
	values  int
}

func (r *reader) errorAt(at *token.Token, format string, args ...any) error {
	return fmt.Errorf("%s: %s", r.place(at.Position.Line), fmt.Sprintf(format, args...))
}

func (r *reader) tooMany(at *token.Token) error {
	return r.errorAt(at, "a job may hold %d values at most, counting what each alias repeats: use fewer", maxValues)
}

func (r *reader) tooDeep(at *token.Token) error {
	return r.errorAt(at, "values may nest %d deep at most: look for brackets that are not closed", maxDepth)
}

// checkTokens runs before the parser, whose time grows with the square of the
// number of keys, and which keeps each value's whole path as text.
func (r *reader) checkTokens(tokens token.Tokens) error {
	brackets, dashes, values := 0, 0, 0
	for _, t := range tokens {
		if t.Type == token.MappingValueType && t.Prev != nil && len(t.Prev.Value) > maxKeyBytes {
			return r.errorAt(t, "a key may have %d bytes at most: put text that holds a colon in quotes", maxKeyBytes)
		}
		if t.Type == token.MappingValueType || t.Type == token.SequenceEntryType || t.Type == token.CollectEntryType {
			if values++; values > 2*maxValues { // a value in braces has both a colon and a comma
				return r.tooMany(t)
			}
		}
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.SequenceEntryType, token.MappingKeyType:
			dashes++
		default:
			dashes = 0
		}
		if brackets+dashes > maxDepth {
			return r.tooDeep(t)
		}
	}
	return nil
}

// mishaps are common causes of syntax errors that the library's messages do not name.
var mishaps = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`), "this line is indented with a tab, which YAML forbids: use spaces"},
	{regexp.MustCompile(`(?m)^[^#"'\n]*\x{A0}`), "this line has a no-break space, as text copied from a web page may: type a plain space in its place"},
	{regexp.MustCompile("(?m)^```"), "this line is a Markdown fence: remove it, and the one at the end"},
}

func (r *reader) syntaxError(text string, err error) error {
	for _, mishap := range mishaps {
		if at := mishap.pattern.FindStringIndex(text); at != nil {
			return fmt.Errorf("%s: %s", r.place(lineOf(text, at[0])), mishap.message)
		}
	}
	var syntax yaml.Error
	if errors.As(err, &syntax) && syntax.GetToken() != nil {
		return r.errorAt(syntax.GetToken(), "this is not valid YAML (%.200s): check the indentation, brackets and quotes here and on the line above, and put a space after each colon", syntax.GetMessage())
	}
	return fmt.Errorf("%s: this is not valid YAML: %w", r.place(1), err)
}

// count keeps the totals within their limits.
func (r *reader) count(at *token.Token, values, depth int) error {
	if r.values += values; r.values > maxValues {
		return r.tooMany(at)
	}
	if depth > maxDepth {
		return r.tooDeep(at)
	}
	return nil
}

func (r *reader) read(source ast.Node, depth int) (*node, error) {
	at := source.GetToken()
	if err := r.count(at, 1, depth); err != nil {
		return nil, err
	}
	n := &node{place: r.place(at.Position.Line), text: at.Value}
	switch source := source.(type) {
	case *ast.MappingNode:
		return n, r.readMap(n, source.Values, depth)
	case *ast.MappingValueNode:
		return n, r.readMap(n, []*ast.MappingValueNode{source}, depth)
	case *ast.SequenceNode:
		n.items = make([]*node, len(source.Values))
		for i, item := range source.Values {
			var err error
			if n.items[i], err = r.read(item, depth+1); err != nil {
				return nil, err
			}
		}
	case *ast.AnchorNode:
		value, err := r.read(source.Value, depth)
		r.anchors[source.Name.GetToken().Value] = value
		return value, err
	case *ast.AliasNode:
		name := source.Value.GetToken().Value
		original := r.anchors[name]
		if original == nil {
			return nil, r.errorAt(at, "*%.60s refers to no complete &%.60[1]s above it: define that first, or put text that starts with * in quotes", name)
		}
		values, below := original.measure()
		if err := r.count(at, values, depth+below); err != nil {
			return nil, err
		}
		return original.clone(), nil // so that --set changes one use only
	case *ast.TagNode:
		return nil, r.errorAt(at, "tags such as %.60s are not supported: remove it, and put text in quotes", at.Value)
	case *ast.LiteralNode:
		n.scalar, n.text = source.Value.Value, source.Value.Value
	case ast.ScalarNode:
		n.scalar = scalar(source)
	default:
		return nil, r.errorAt(at, "expected a value or `key: value` here")
	}
	return n, nil
}

func (r *reader) readMap(n *node, entries []*ast.MappingValueNode, depth int) error {
	n.fields = map[string]*node{}
	var merged []*node
	for _, entry := range entries {
		at := entry.Key.GetToken()
		value, err := r.read(entry.Value, depth+1)
		if err != nil {
			return err
		}
		if entry.Key.IsMergeKey() {
			if value.items == nil {
				value = &node{items: []*node{value}}
			}
			for _, source := range value.items {
				if source.fields == nil {
					return r.errorAt(at, "<< merges only maps: give it an alias of one")
				}
			}
			merged = append(merged, value.items...)
			continue
		}
		if at.Indicator != token.NotIndicator && at.Indicator != token.QuotedScalarIndicator {
			return r.errorAt(at, "a key must be a plain word")
		}
		if first, repeated := n.fields[at.Value]; repeated {
			return r.errorAt(at, "the key %.60q is given twice, first at %s: keep one", at.Value, first.place)
		}
		value.place = r.place(at.Position.Line)
		n.fields[at.Value] = value
	}
	for _, source := range merged {
		for key, value := range source.fields {
			if n.fields[key] == nil {
				n.fields[key] = value
			}
		}
	}
	return nil
}

var decimal = regexp.MustCompile(`^[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

// scalar reads decimal numbers as YAML 1.2 does, and leaves the rest to the library.
// A number that is not finite stays text: no option takes one, and JSON cannot hold it.
func scalar(source ast.ScalarNode) any {
	at := source.GetToken()
	if at.Indicator == token.QuotedScalarIndicator || !decimal.MatchString(at.Value) {
		if source.Type() == ast.InfinityType || source.Type() == ast.NanType {
			return at.Value
		}
		return option.Encode(source.GetValue())
	}
	number := json.Number(strings.ReplaceAll(at.Value, "_", ""))
	if _, err := number.Float64(); err != nil {
		return at.Value
	}
	return option.Encode(number)
}
