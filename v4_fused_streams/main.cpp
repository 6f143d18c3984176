#include "app/command_line.hpp"
#include "v4_fused_streams/stages.hpp"

int main(int argc, char** argv) { return nnladder::run_command_line(argc, argv, nnladder::v4::stages()); }
