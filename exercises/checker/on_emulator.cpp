// Checks the answer that it is linked with on the CPU emulator: first its results, and then its idea.
//   on_emulator EXERCISE
#include <fmt/format.h>

#include "exercises/checker/lessons.hpp"
#include "exercises/checker/tracer.hpp"
#include "exercises/checker/verdict.hpp"

int main(int /*count*/, char** arguments) try {
  using namespace checker;
  const Lesson wanted = lesson(std::stoi(arguments[1]));
  std::vector<Counts> counts;
  for (const Problem& problem : wanted.problems) {
    now_checking(problem);
    const Trace trace = traced(problem);
    check_output(problem, trace.output);
    counts.push_back(trace.counts);
  }
  now_checking(wanted.problems.front());
  std::string found;
  for (const Goal goal : wanted.goals) found += goal(wanted.problems.front(), counts.front()) + "\n";
  fmt::print("The result is right at {} sizes, with no race and no access out of bounds.\n{}", counts.size(),
             found);
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
