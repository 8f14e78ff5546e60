package layer

import (
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/internal/kernel/conv"
)

func init() {
	const eps, momentum = 1e-5, 0.1
	Register("batch_norm", &batchNormOptions{Eps: eps, Momentum: momentum})
	Register("switchable_norm", &batchNormOptions{Eps: eps, Momentum: momentum, switchable: true})
	Register("group_norm", &groupNormOptions{Eps: eps})
	Register("instance_norm", &instanceNormOptions{Eps: eps})
}

// imageOrVector takes a flat row for an image of one pixel.
func (at Place) imageOrVector(name string) (conv.Image, error) {
	switch len(at.Input) {
	case 1:
		return conv.Image{Channels: at.Input[0], Height: 1, Width: 1}, nil
	case 3:
		return at.image(name)
	}
	return conv.Image{}, fmt.Errorf("%s takes flat rows or images of shape [channels height width], but its input has the shape %v: add `flatten` before it, or use `layer_norm`",
		name, at.Input)
}

type batchNormOptions struct {
	channelsLast
	Eps        float64 `json:"eps" range:"[1e-30,1]"`
	Momentum   float64 `json:"momentum" range:"(0,1]"`
	switchable bool
}

func (o *batchNormOptions) Build(at Place) (Layer, error) {
	scopes := []scope{overShard}
	in, err := at.imageOrVector("batch_norm")
	if o.switchable {
		scopes = []scope{overChannel, overGroup, overShard}
		in, err = at.image("switchable_norm")
	}
	if err != nil {
		return nil, err
	}
	n := newNorm(at, in, o.Eps, scopes...)
	n.running = &running{prefix: at.Prefix, channels: in.Channels, pixels: in.Pixels(), momentum: o.Momentum, offset: at.traits.StatisticsLen()}
	at.traits.running = append(at.traits.running, n.running)
	return n, nil
}

type groupNormOptions struct {
	channelsLast
	NumGroups int     `json:"num_groups,omitempty" range:"[1,inf)"`
	Eps       float64 `json:"eps" range:"[1e-30,1]"`
}

func (o *groupNormOptions) DecodeOption(value any) error {
	type plain groupNormOptions
	return decodeShort(value, "num_groups", (*plain)(o))
}

func (o *groupNormOptions) Build(at Place) (Layer, error) {
	if o.NumGroups == 0 {
		return nil, errors.New("group_norm needs its number of groups: write it like `group_norm: 8`")
	}
	in, err := at.imageOrVector("group_norm")
	if err != nil {
		return nil, err
	}
	if in.Channels%o.NumGroups != 0 {
		fitting := append([]int{(in.Channels/o.NumGroups + 1) * o.NumGroups}, at.Input[1:]...)
		return nil, fmt.Errorf("`group_norm: %d` takes a multiple of %[1]d channels, such as the shape %v, but its input has the shape %v: use a number of groups that divides %d",
			o.NumGroups, fitting, at.Input, in.Channels)
	}
	n := newNorm(at, in, o.Eps, overGroup)
	n.group = in.Channels / o.NumGroups
	return n, nil
}

type instanceNormOptions struct {
	channelsLast
	Eps    float64 `json:"eps" range:"[1e-30,1]"`
	Affine bool    `json:"affine"`
}

func (o *instanceNormOptions) Build(at Place) (Layer, error) {
	in, err := at.image("instance_norm")
	if err != nil {
		return nil, err
	}
	if in.Pixels() == 1 {
		return nil, fmt.Errorf("instance_norm takes images of more than one pixel, such as %v, but its input has the shape %v: use `group_norm`, or less pooling",
			[]int{in.Channels, 2, 2}, at.Input)
	}
	n := newNorm(at, in, o.Eps, overChannel)
	n.affine = o.Affine
	return n, nil
}
