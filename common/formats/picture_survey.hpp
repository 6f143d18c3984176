// What a set of pictures is like, from a look at some of them.
#pragma once

#include "common/data/dataset.hpp"
#include "common/file.hpp"

namespace nnladder {

struct PictureSurvey {
  PictureSize usual_size{};  // the commonest, or a small square if that is large; 0x0 if none can be read
  bool need_sixteen_bits = false;  // they have so many, and vary too little for the upper eight to show it
};

PictureSurvey survey_pictures(const std::vector<Path>& files);

}  // namespace nnladder
