#include "app/command_line.hpp"
#include "v2_naive_gpu/stages.hpp"

int main(int argc, char** argv) { return nnladder::run_command_line(argc, argv, nnladder::v2::stages()); }
