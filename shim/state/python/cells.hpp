// The text of a notebook's cells, which are in no file that the report could read.
#pragma once

#include <string>

#include "shim/log/record_writer.hpp"

namespace cudaguard::python {

/// `file` is the one in the cell's code objects. This may come before the guard has started.
void add_cell(const std::string& file, const std::string& name, const std::string& text);
uint64_t cells_added();

/// Does nothing unless the file is a cell's. A cell may hold secrets, so the log gets only the
/// lines that its stacks have.
void record_cell_line(log::RecordWriter& writer, const std::string& file, uint32_t line);

}  // namespace cudaguard::python
