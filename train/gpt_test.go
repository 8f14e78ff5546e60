package train

import "testing"

// The text is the table's file. A context of 21 and heads of 6 fill no vector.
var gptJob = []string{
	"data.train={text: train.csv, context: 21}",
	"data.eval={text: eval.csv, context: 21}",
	"model={name: gpt, blocks: 2, heads: 2, width: 12}",
	"batch=11", "steps=3",
}

func init() { variants["gpt"] = gptJob }

func TestATransformerSurvivesRestores(t *testing.T) { restoreEachStep(newFixture(t, gptJob...)) }
