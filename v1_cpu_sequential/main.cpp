#include "app/command_line.hpp"
#include "v1_cpu_sequential/stages.hpp"

int main(int argc, char** argv) { return nnladder::run_command_line(argc, argv, nnladder::v1::stages()); }
