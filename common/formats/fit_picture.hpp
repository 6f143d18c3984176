// From a picture of any size to one sample's bytes.
#pragma once

#include "common/data/schema.hpp"
#include "common/formats/picture.hpp"

namespace nnladder {

// Throws InputError unless pictures can be given that shape.
void require_picture_shape(const Shape& shape);

// Stretched to the shape. One channel is grey; three are colour. Where it is transparent, it lies on white,
// or on black if its strokes would vanish on white.
Bytes fit_picture(const Picture& picture, const Shape& shape, const Conventions& conventions = {});

// Likewise, of a picture that has sixteen bits: its values from 0 to 65,535, whatever its transparency.
std::vector<float> fit_deep_picture(const Picture& picture, const Shape& shape);

// As MNIST's own digits were prepared: light ink on black, levelled, cropped, fitted into 20x20 pixels and
// centred by its mass in 28x28. Throws InputError if there is no ink.
Bytes fit_digit(const Picture& picture, const std::string& name);

}  // namespace nnladder
