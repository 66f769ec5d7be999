// A PTX kernel, as the engine sees it.
#pragma once

#include "tools/ptx/kernel.hpp"
#include "tools/report/replay/engine/front_end.hpp"

namespace cudaguard::replay {

/// The module must outlive the result. Throws ptx::Error if the kernel's text is malformed.
std::unique_ptr<Code> decode_for_replay(const ptx::Module& module, const ptx::Signature& entry);

}  // namespace cudaguard::replay
