package layer

func init() { Register("flatten", &flattenOptions{}) }

type flattenOptions struct{ noOptions }

func (flattenOptions) Build(at Place) (Layer, error) { return flatten(width(at.Input)), nil }

// flatten changes only the shape: a row's numbers already lie end to end.
type flatten int

func (f flatten) Shape() []int                                     { return []int{int(f)} }
func (flatten) Scratch() int                                       { return 0 }
func (flatten) Forward(_ Pass, _, in []float32) []float32          { return in }
func (flatten) Backward(_ Pass, _, outGrad, _ []float32) []float32 { return outGrad }
