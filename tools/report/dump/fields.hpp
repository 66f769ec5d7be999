// The fixed parts of a log, field by field. The names are those of common/format/.
#pragma once

#include <string>

#include "common/format/records.hpp"

namespace cudaguard::report {

/// "buffer", or "type-99" for one that is not known.
std::string record_name(log::RecordType type);

// Each gives " name=value" for the fields that `bytes` reaches to. Bytes that no known field
// covers follow as " +offset=hex", unless they are zero.
std::string header_fields(std::string_view bytes);
std::string chunk_fields(std::string_view bytes);
std::string record_fields(log::RecordType type, std::string_view bytes);
std::string extent_fields(std::string_view bytes);

std::string hex(std::string_view bytes);

}  // namespace cudaguard::report
