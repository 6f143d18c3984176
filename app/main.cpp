#include "app/all_stages.hpp"
#include "app/command_line.hpp"

int main(int argc, char** argv) { return nnladder::run_command_line(argc, argv, nnladder::all_stages()); }
