// The launcher's end of the link to the run's processes. See common/format/launcher_link.hpp.
#pragma once

#include <filesystem>

#include "common/format/launcher_link.hpp"

namespace cudaguard::launcher {

struct RunNews {
  RunHead head{};
  std::vector<RunSlot> slots;  ///< Those that some process has used.
};

class RunBoard {
 public:
  /// Makes the file, and names it in the environment. Throws std::system_error.
  RunBoard();
  ~RunBoard() { remove(); }
  RunBoard(const RunBoard&) = delete;
  RunBoard& operator=(const RunBoard&) = delete;

  RunNews read() const;

 private:
  int create_in(const std::filesystem::path& parent);
  void remove();

  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace cudaguard::launcher
