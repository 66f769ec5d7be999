// The program that `cudaguard doctor` runs: probe NAME CUPTI. It prints the probe's answer.
#include <cstdio>
#include <exception>

#include "shim/probes/probes.hpp"

int main(int argc, char** argv) {
  using namespace cudaguard::doctor;
  for (const auto probes :
       {guarded_probes(), unwaited_probes(), question_probes(), mark_probes()}) {
    for (const Probe& probe : probes) {
      if (argc != 3 || probe.name != argv[1]) continue;
      try {
        std::fputs(probe.run(argv[2]).c_str(), stdout);
        return 0;
      } catch (const std::exception& error) {
        std::fputs(error.what(), stdout);
        return 1;
      }
    }
  }
  std::fputs("This program is a part of `cudaguard doctor`.\n", stderr);
  return 2;
}
