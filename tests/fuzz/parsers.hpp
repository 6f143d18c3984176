// Every parser that we wrote, for the mutation test and for libFuzzer.
#pragma once

#include <string>
#include <vector>

#include "common/file.hpp"

namespace nnladder::test {

struct Parser {
  std::string name;
  void (*parse)(const Bytes&);  // returns, or throws InputError; anything else is a defect
  Bytes example;
};

std::vector<Parser> parsers();

}  // namespace nnladder::test
