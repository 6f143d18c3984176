#include "app/command_line.hpp"
#include "v3_tiled_batched/stages.hpp"

int main(int argc, char** argv) { return nnladder::run_command_line(argc, argv, nnladder::v3::stages()); }
