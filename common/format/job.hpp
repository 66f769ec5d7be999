// The process's place in a job of many, as its launcher tells it in the environment.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace cudaguard {

struct JobPlace {
  uint32_t rank = 0;
  uint32_t ranks = 0;  ///< Zero if unknown.
  std::string job;     ///< Equal in all ranks of one job. May be empty.
};

/// From the variables of torchrun, MPI or Slurm. Empty without any.
std::optional<JobPlace> place_in_job();

std::string host_name();

}  // namespace cudaguard
