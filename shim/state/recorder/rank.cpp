#include "shim/state/recorder/rank.hpp"

#include <cstdlib>

#include "common/format/job.hpp"
#include "shim/base/gate.hpp"

namespace cudaguard {

void record_rank(Recorder& recorder) {
  const std::optional<JobPlace> place = place_in_job();
  if (!place) return;
  recorder.add_essential(log::RankRecord{place->rank, place->ranks},
                         host_name() + '\0' + place->job);
  // A rank whose peer has died often ends with an exception. Its log is wanted then.
  const auto note_status = [](int status, void* self) {
    if (status != 0 && !inert) static_cast<Recorder*>(self)->writer().set_flag(log::kFailed);
  };
  on_exit(note_status, &recorder);
}

}  // namespace cudaguard
