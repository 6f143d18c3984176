// Trains on the data named by the argument, or on MNIST, and classifies one test sample.
//
//   c++ -std=c++20 classify.cpp $(pkg-config --cflags --libs nnladder) -o classify
#include <iostream>
#include <nnladder/nnladder.hpp>

int main(int argc, char** argv) {
  try {
    const auto data = nnladder::Data::load(argc > 1 ? argv[1] : "mnist");
    nnladder::Network::train(data).save("classify.safetensors");

    const auto network = nnladder::Network::load("classify.safetensors");
    const nnladder::Prediction first = network.predict(data.test_sample(0)).front();
    std::cout << "test accuracy " << network.test_accuracy(data) << '\n';
    std::cout << "the first test sample is a " << first.label << ", with probability " << first.probability
              << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
