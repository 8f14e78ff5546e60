package data

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func windowsOf(s *Set) (tokens, next string) {
	dst := make([]int32, s.Rows()*s.width)
	s.Tokens(dst, upTo(s.Rows()))
	tokens = string(dst)
	s.Classes(dst, upTo(s.Rows()))
	return tokens, string(dst)
}

func TestTextIsCutIntoWindowsAndItsTailHeldOut(t *testing.T) {
	const text = "abcdefghijklmnopqrstuvwxyz0123" // a tenth of 30 is a little over 3 in floating point
	d := load(t, Spec{Train: Source{Text: writeFile(t, "t", text), Context: 2}, Holdout: 0.1}, NextToken)
	tokens, next := windowsOf(d.Train)
	wantEqual(t, "training", []string{tokens, next}, []string{text[:26], text[1:27]})
	tokens, next = windowsOf(d.Eval)
	wantEqual(t, "evaluation", []string{tokens, next}, []string{"12", "23"})
	wantEqual(t, "inputs", inputsOf(d.Eval), []float32{'1', '2'})
}

func TestTextHasOneIDInAnyEncoding(t *testing.T) {
	const text = "naïve café\n"
	id := func(content string) string {
		return idOf(t, Source{Text: writeFile(t, "t", content), Context: 3}, NextToken)
	}
	for _, content := range []string{gzipped(text), "\ufeff" + text, must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text))} {
		wantEqual(t, "id", id(content), id(text))
	}
}

func TestTextRefusals(t *testing.T) {
	text := Source{Text: writeFile(t, "t", strings.Repeat("a", 20)), Context: 4}
	wantRefusal(t, Spec{Train: Source{Text: text.Text, Context: 20}}, NextToken, "train.text: ", "needs 21")
	wantRefusal(t, Spec{Train: Source{Text: text.Text}}, NextToken, "needs `context`")
	wantRefusal(t, Spec{Train: text, Holdout: 0.2}, NextToken, "holdout: ", "4 for evaluation")
	wantRefusal(t, Spec{Train: text}, Classification, "name: gpt")
	wantRefusal(t, tableSpec(t, cleanTable), NextToken, "needs a text")
}

func FuzzText(f *testing.F) {
	f.Add("some text", uint8(3))
	f.Add(gzipped("\xff\xfea\x00b\x00"), uint8(1))
	f.Fuzz(func(t *testing.T, content string, context uint8) {
		readsOrRefuses(t, Source{Text: writeFile(t, "t", content), Context: int(context)}, NextToken)
	})
}
