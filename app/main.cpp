#include "app/command_line.hpp"
#include "library/all_stages.hpp"

int main(int argc, char** argv) { return nnladder::run_command_line(argc, argv, nnladder::all_stages()); }
