// Gives a fuzz target each line of a corpus file, which is one input in hexadecimal.
#include <fstream>
#include <iostream>
#include <string>

#include <boost/algorithm/hex.hpp>

#include "tests/fuzz/input.h"

int main(int argc, char** argv) try {
  std::ifstream corpus(argc == 2 ? argv[1] : "");
  int inputs = 0;
  for (std::string line; std::getline(corpus, line); ++inputs) fuzz(boost::algorithm::unhex(line));
  std::cerr << argv[0] << ": " << inputs << " inputs\n";
  return inputs > 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
