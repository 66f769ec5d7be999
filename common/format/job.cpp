#include "common/format/job.hpp"

#include <unistd.h>

#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

namespace cudaguard {
namespace {

struct Launcher {
  const char* rank;
  const char* ranks;
  std::array<const char*, 2> job;
};

/// The innermost launcher first: torchrun may be started by mpirun, and either by srun. Nothing
/// that differs between the hosts of one job may name it.
constexpr auto kLaunchers = std::to_array<Launcher>({
    {"RANK", "WORLD_SIZE", {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"}},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {"PMIX_NAMESPACE", ""}},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", {"", ""}},
    {"PMI_RANK", "PMI_SIZE", {"SLURM_JOB_ID", ""}},
    {"PMIX_RANK", "SLURM_NTASKS", {"PMIX_NAMESPACE", ""}},
    {"SLURM_PROCID", "SLURM_NTASKS", {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
});

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::optional<uint32_t> number_in(const char* name) {
  const std::string_view text = variable(name);
  uint32_t number = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && stop == text.end() ? std::optional(number) : std::nullopt;
}

}  // namespace

std::optional<JobPlace> place_in_job() {
  for (const Launcher& launcher : kLaunchers) {
    const std::optional<uint32_t> rank = number_in(launcher.rank);
    if (!rank) continue;
    JobPlace place{*rank, number_in(launcher.ranks).value_or(0)};
    for (const char* part : launcher.job) {
      if (!place.job.empty() && !variable(part).empty()) place.job += '.';
      place.job += variable(part);
    }
    return place;
  }
  return std::nullopt;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace cudaguard
